//! A C program, built against Intel's headers, under each loader.

use std::fmt::Write;
use std::path::Path;

use level_zero_api::{DriverRelease, Namespace, Table};
use level_zero_tests::softgpu::LogFile;
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Run, need, scratch};

use crate::{WORKLOAD, assert_workload_ran, newest_loader};

fn run_workload(program: &Path, loader: &Loader, personas: &[&str]) {
    let log = LogFile::default();
    let run = Run::new(program).loader(loader).softgpus(personas);
    let printed = run.softgpu_log(&log).success().stdout;
    let case = format!("{personas:?} under loader {}", loader.version);
    assert_workload_ran(personas, &printed, &log.read(), &case);
}

#[test]
fn c_program_gets_its_bytes_under_every_loader() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        for persona in ["newest", "26.27", "25.31", "24.35+wrap", "23.05"] {
            run_workload(&program, &loader, &[persona]);
        }
    }
}

#[test]
fn c_program_gets_its_bytes_from_every_persona() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    let loader = need!(newest_loader());
    for release in DriverRelease::all() {
        run_workload(&program, &loader, &[release.name()]);
    }
}

/// With several drivers, a loader follows the tables in each handle, or else wraps the handle.
#[test]
fn personas_run_side_by_side_under_every_loader() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        for personas in [
            &["newest", "24.35"][..],
            &["23.05", "26.27"],
            &["25.31", "newest"],
            &["24.35", "25.13", "newest"],
        ] {
            run_workload(&program, &loader, personas);
        }
    }
}

#[test]
fn handles_start_with_the_tables_as_intels_header_lays_them_out() {
    let headers = need!(stack::headers());
    let header = |prefix| std::fs::read_to_string(headers.join(format!("{prefix}_ddi.h"))).unwrap();
    let declared = ["ze", "zet", "zes", "zer"].map(header).concat();
    let mut checks = String::new();
    for table in Table::all() {
        let root = match table.namespace() {
            Namespace::Ze => "pCore",
            Namespace::Zet => "pTools",
            Namespace::Zes => "pSysman",
            Namespace::Zer => "pRuntime",
            _ => continue,
        };
        let getter = table.getter().to_str().unwrap();
        // The pin may be newer than the headers.
        if !declared.contains(getter) {
            continue;
        }
        let (_, member) = getter.split_once("Get").unwrap();
        let member = member.trim_end_matches("ProcAddrTable");
        writeln!(checks, "SAME({root}, {member}, {getter})").unwrap();
    }
    let source = format!(
        r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <ze_ddi_common.h>
        #define SAME(root, member, getter) {{ \
            __typeof__(*handle->root->member) table = {{0}}; \
            ((__typeof__(&getter))dlsym(library, #getter))(ZE_API_VERSION_CURRENT, &table); \
            int same = !memcmp(&table, handle->root->member, sizeof table); \
            puts(same && handle->root->isValidFlag == 1 ? "same" : #getter); }}
        int main(void) {{
            ze_handle_t *handle;
            uint32_t one = 1;
            ze_driver_dditable_t drivers = {{0}};
            void *library = dlopen(getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_NOW);
            ze_pfnGetDriverProcAddrTable_t get = dlsym(library, "zeGetDriverProcAddrTable");
            if (zeInit(0) || get(ZE_API_VERSION_CURRENT, &drivers)) return 1;
            if (drivers.pfnGet(&one, (void *)&handle)) return 1;
            {checks}
        }}
        "#
    );
    let dir = scratch();
    let program = need!(stack::compile_c(&source, dir.path()));
    let run = Run::new(program).loader(&need!(newest_loader()));
    let printed = run.softgpu("newest").success().stdout;
    assert!(printed.lines().count() > 70, "{printed}");
    assert_eq!(printed, "same\n".repeat(checks.lines().count()));
}
