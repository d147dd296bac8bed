//! A real MPI program on two hosts, which are network and hostname namespaces.

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, need, program, root, scratch, stack};
use serde_json::json;

use super::{columns, json, on_softgpu};

#[test]
fn the_report_names_the_slow_rank_and_the_ranks_that_share_a_gpu() {
    for name in ["mpirun.openmpi", "ip", "nsenter"] {
        need!(program(name));
    }
    let namespaces = ["--map-root-user", "--net", "--uts", "--mount"];
    let unshare = need!(program("unshare"));
    if !Run::new(&unshare)
        .args(namespaces)
        .arg("true")
        .output()
        .status
        .success()
    {
        return Missing::new("the right to make user namespaces").skip();
    }
    let (dir, trace) = (scratch(), Trace::default());
    let source = include_str!("../../../programs/mpi_steps.c");
    let rank = Run::new(need!(stack::compile_c_with(
        source,
        dir.path(),
        &["-l:libmpi.so.40".as_ref()]
    )));
    let rank = need!(on_softgpu(rank, "newest+kernel-time=5000000")).recorded(&trace, &[]);
    let job = rank
        .under(root().join("tests/programs/two_hosts.sh"), [""; 0])
        .under(unshare, namespaces);
    assert_eq!(job.dir(dir.path()).success().stdout, "6\n");

    let report = trace.report();
    assert_eq!(report["complete"], true, "{report}");
    assert_eq!(report["ranks"]["device"]["slowest"], 2);
    assert_eq!(
        columns(&report["devices"], &["host", "ranks"]),
        json!([["one", [0, 1]], ["two", [2, 3]]])
    );
    let table = trace.command("report").success().stdout;
    for line in [
        "The slowest of 4 ranks is rank 2,",
        "shared by ranks 2, 3 on two\n",
    ] {
        assert!(table.contains(line), "{table}");
    }
    let groups = &json(&trace, "report --by device")["groups"];
    assert_eq!(
        [
            &groups[0]["device"][0]["calls"],
            &groups[1]["device"][0]["calls"]
        ],
        [10, 25]
    );
}
