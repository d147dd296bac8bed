//! A new release of the spec costs one command and no hand edit, in every crate of the workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Missing, Run, files, need, program, root, scratch, slow_tests, spec};

const DESCRIBED: &str = "\
before zeGizmoCreate 7
driver 0x7f3d 2 7
after Some(1)
zeGizmoCreate of 1.99.0 in slot 0
  type: Pointer of ze_3d_gizmo_desc_t In
  gen: Value of uint32_t In
  self: Pointer of ze_gizmo_handle_t Out creates
zeGizmo3DMatch of 1.99.0 in slot 1
  self: Value of ze_gizmo_handle_t In
  Self: Value of ze_self_t In
  fn: Pointer of uint32_t InOut
  match: Counted(Behind(2)) of double Out
zeGizmoDestroy of 1.99.0 in slot 2
  crate: Value of ze_gizmo_handle_t In releases
ze_3d_gizmo_desc_t
  type: Value of ze_3d_gizmo_flags_t
  Self: Value of ze_self_t
  self: Value of uint8_t
  fn: Value of uint32_t
  match: Counted(Value(5)) of float
  crate: Array(8) of char
  gen: Value of uint64_t
[ZE_3D_GIZMO_FLAG_2D, ZE_3D_GIZMO_FLAG_3D, ZE_3D_GIZMO_FLAG_SELF]
";

const PRINTED: &str = "\
zeGizmo3DMatch(self: null, Self: TYPE, fn: 1, match: [0.5]) = SUCCESS
zeGizmo3DMatch(self: null, Self: TYPE, fn: 2, match: 0x4ffffff8) = SUCCESS
zeGizmo3DMatch(self: null, Self: TYPE, fn: 0x50000000, match: 0x4ffffff8) = SUCCESS
zeGizmoCreate(type: 0x4ffffff8, gen: 7, self: null) = ERROR_UNSUPPORTED_FEATURE
groups Some(3), waits [3, 4]
groups None, waits []
";

#[test]
fn the_workspace_compiles_after_regen_and_knows_the_new_functions() {
    need!(slow_tests());
    // The workspace may use all that the pin has. A pin that is no tag of upstream has no YAML here.
    let real = spec::release(&spec::pinned()).or_else(|_| spec::release(spec::OF_HEADERS));
    let (real, sources) = (need!(real), need!(sources()));
    let dir = scratch();
    let spec = dir.path().join("v1.99.0");
    invent(&real, &spec);

    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("invented-release");
    let workspace = home.join("workspace");
    let last_run = take(&workspace);
    copy(root(), &sources, &workspace);

    let xtask = Run::new(build::debug(Artefact::Bin("xtask"))).env("XTASK_ROOT", &workspace);
    let regen = xtask.args(["regen", "--spec"]).arg(&spec);
    // A dry run first, so that a fault in xtask cannot move the pin of the real checkout.
    let dry = regen.clone().arg("--check").output();
    let pin = workspace.join("spec/data/snapshot.json");
    assert!(dry.stderr.contains(&*pin.to_string_lossy()), "{dry}");
    regen.success();

    let gizmo = workspace.join("compute/src/generated/objects/gizmo_object.rs");
    let gizmo = fs::read_to_string(gizmo).unwrap();
    for part in [
        "destroyed_by!(Gizmo, ze::GizmoHandle, destroy::ze_gizmo_destroy);",
        "pub unsafe fn gizmo3_d_match(&self, self__: ze::Self_) -> Result<Vec<f64>>",
    ] {
        assert!(gizmo.contains(part), "{gizmo}");
    }

    let example = workspace.join("generated/api/examples/invented.rs");
    write(&example, include_str!("../programs/invented.rs"));
    let example = workspace.join("runtime/examples/invented_pointers.rs");
    write(&example, include_str!("../programs/invented_pointers.rs"));
    restore_times(last_run);
    let cargo = build::cargo()
        .dir(&workspace)
        .env("CARGO_TARGET_DIR", home.join("target"))
        .env("CARGO_ENCODED_RUSTFLAGS", "-Dwarnings")
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "0");
    cargo.clone().args(["check", "--workspace"]).success();
    let example = [
        "run",
        "--package",
        "level-zero-api",
        "--example",
        "invented",
    ];
    assert_eq!(cargo.clone().args(example).success().stdout, DESCRIBED);
    let example = ["run", "-p", "level-zero", "--example", "invented_pointers"];
    assert_eq!(cargo.args(example).success().stdout, PRINTED);
}

/// Writes a real release with one more file, class, structure type and version.
fn invent(real: &Path, to: &Path) {
    copy(real, &files(real), to);
    let core = to.join("scripts/core");
    write(
        &core.join("3d.yml"),
        include_str!("../programs/invented.yml"),
    );
    let mut common = fs::read_to_string(core.join("common.yml")).unwrap();
    let mut driver = fs::read_to_string(core.join("driver.yml")).unwrap();
    let stype = "name: 3D_GIZMO_DESC, desc: $x_3d_gizmo_desc_t, value: '0x7f3d'";
    add_enumerator(&mut common, "$x_structure_type_t", stype);
    let version = "name: '1_99', value: '$X_MAKE_VERSION( 1, 99 )'";
    add_enumerator(&mut driver, "$x_api_version_t", version);
    write(&core.join("common.yml"), common);
    write(&core.join("driver.yml"), driver);

    let order = to.join("scripts/ddi_order.yml");
    if order.exists() {
        let mut yaml = fs::read_to_string(&order).unwrap();
        let start = yaml.find(" core:").expect("the order has the core classes");
        let list = start + yaml[start..].find("- ").unwrap();
        let indent = yaml[..list].rsplit('\n').next().unwrap();
        let class = format!("- {{ name: $xGizmo, ordinal: 999 }}\n{indent}");
        yaml.insert_str(list, &class);
        write(&order, yaml);
    }
}

/// Puts it first, which moves no value: the enum's own first has an explicit one.
fn add_enumerator(yaml: &mut String, name: &str, keys: &str) {
    let start = yaml.find(&format!("\nname: {name}\n")).expect(name);
    let list = start + yaml[start..].find("etors:\n").unwrap() + "etors:\n".len();
    yaml.insert_str(list, &format!("    - {{ {keys}, version: '1.99' }}\n"));
}

/// The files of the checkout that git tracks or would track, as they are now.
fn sources() -> Result<Vec<PathBuf>, Missing> {
    let list = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ];
    let listed = Run::new(program("git")?).args(list).dir(root()).output();
    if !listed.status.success() {
        return Err(Missing::new("a git checkout of the project"));
    }
    let files = listed.stdout.split('\0').map(PathBuf::from);
    Ok(files.filter(|it| root().join(it).is_file()).collect())
}

fn write(file: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
}

fn copy(from: &Path, files: &[PathBuf], to: &Path) {
    for file in files {
        write(&to.join(file), fs::read(from.join(file)).unwrap());
    }
}

struct Seen {
    file: PathBuf,
    bytes: Vec<u8>,
    modified: SystemTime,
}

/// Empties a folder, and returns what it held.
fn take(dir: &Path) -> Vec<Seen> {
    fs::create_dir_all(dir).unwrap();
    let seen = |file: PathBuf| Seen {
        bytes: fs::read(&file).unwrap(),
        modified: file.metadata().unwrap().modified().unwrap(),
        file,
    };
    let held = files(dir).iter().map(|it| seen(dir.join(it))).collect();
    fs::remove_dir_all(dir).unwrap();
    held
}

/// Cargo goes by times, so this lets it keep what it built from the same text before.
fn restore_times(last_run: Vec<Seen>) {
    for seen in last_run {
        if fs::read(&seen.file).is_ok_and(|bytes| bytes == seen.bytes) {
            let file = fs::File::options().write(true).open(&seen.file);
            file.unwrap().set_modified(seen.modified).unwrap();
        }
    }
}
