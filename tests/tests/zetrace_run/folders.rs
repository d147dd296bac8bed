//! The recording's folder, and the private one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{files, need, scratch};

use crate::losses::with_mounts;
use crate::{HOST_ONLY, Live, assert_has, polls, traced};

#[test]
fn recording_is_replaced_only_on_request() {
    let trace = Trace::default();
    need!(traced(&["poll", "1"]))
        .recorded(&trace, HOST_ONLY)
        .success();
    let again = need!(traced(&["poll", "20"]));
    let refused = again.clone().recorded(&trace, HOST_ONLY).output();
    assert_eq!(refused.status.code(), Some(1));
    assert_has(&refused.stderr, "--force");
    assert_eq!(polls(&trace), 1);

    let unrelated = trace.path().join("installer.run");
    fs::write(&unrelated, "").unwrap();
    again
        .recorded(&trace, &["--host-only", "--force"])
        .success();
    assert_eq!(polls(&trace), 20);
    assert!(unrelated.exists());
}

#[test]
fn default_folder_is_the_next_free_one() {
    let dir = scratch();
    for name in ["true.zetrace", "true.2.zetrace"] {
        zetrace(["run", "true"]).dir(dir.path()).success();
        assert!(dir.path().join(name).is_dir());
    }
}

#[test]
fn ranks_share_a_folder_and_only_one_speaks() {
    let (trace, run) = (Trace::default(), need!(traced(&["poll", "5"])));
    let rank = |rank: u32, job: &str| {
        let run = run.clone().env("PMIX_RANK", rank.to_string());
        run.env("PMIX_NAMESPACE", job).recorded(&trace, HOST_ONLY)
    };
    let lines = std::thread::scope(|scope| {
        let ranks = [0, 1, 2, 3].map(|it| rank(it, "job"));
        let ranks = ranks.map(|run| scope.spawn(move || run.success()));
        ranks.map(|it| it.join().unwrap().stderr.lines().count())
    });
    assert_eq!(lines, [1, 0, 0, 0]);
    for intruder in [rank(2, "job"), rank(4, "other job")] {
        assert_has(&intruder.output().stderr, "another job");
    }
    assert_eq!(polls(&trace), 20);
}

#[test]
fn files_are_for_their_owner_alone_and_private_ones_are_removed() {
    let (trace, temporary) = (Trace::default(), scratch());
    let run = need!(traced(&["obey"])).recorded(&trace, &["--softgpu"]);
    let run = run.under("sh", ["-c", r#"umask 0; exec "$@""#, "sh"]);
    let mut live = Live::start(&run.env("TMPDIR", temporary.path()));
    live.tell("1");
    let others = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o077;
    let private = temporary
        .path()
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    for dir in [trace.path(), private.path()] {
        assert_eq!(others(&dir), 0, "{dir:?}");
        assert!(files(&dir).len() >= 3);
        for file in files(&dir) {
            assert_eq!(others(&dir.join(&file)), 0, "{file:?}");
        }
    }
    live.signal(libc::SIGTERM);
    assert_eq!(live.stdout(), "");
    assert!(!live.finish().success());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn temporary_folder_may_be_noexec_or_full() {
    for options in ["noexec", "size=16k"] {
        let (trace, temporary) = (Trace::default(), scratch());
        let run = need!(traced(&["poll", "3"])).recorded(&trace, HOST_ONLY);
        let script = format!(r#"mount -t tmpfs -o {options} none "$TMPDIR"; exec "$@""#);
        need!(with_mounts(run.env("TMPDIR", temporary.path()), &script)).success();
        assert_eq!(polls(&trace), 3);
    }
}

#[test]
fn odd_names_of_folders_change_nothing() {
    let (trace, dir) = (Trace::default(), scratch());
    let odd = dir.path().join("a b:c,d");
    fs::create_dir(&odd).unwrap();
    let run = need!(traced(&["poll", "3"])).env("TMPDIR", &odd).dir(&odd);
    run.recorded(&trace, &["--host-only", "--softgpu"])
        .success();
    assert_eq!(polls(&trace), 3);
}
