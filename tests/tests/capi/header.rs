//! `level_zero_rs.h`.

use level_zero_tests::{Run, need, program, root, scratch, stack};

#[test]
fn header_is_what_cbindgen_makes_of_the_source() {
    let dir = root().join("capi/library");
    let config = cbindgen::Config::from_file(dir.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new()
        .with_config(config)
        .with_src(dir.join("src/lib.rs"));
    let (file, mut made) = (dir.join("include/level_zero_rs.h"), Vec::new());
    builder.generate().unwrap().write(&mut made);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&file, &made).unwrap();
    }
    assert!(
        std::fs::read(file).unwrap() == made,
        "it is stale: run this test with UPDATE_HEADER=1"
    );
}

#[test]
fn header_compiles_as_c99_and_cxx17_beside_old_and_new_headers() {
    let dir = scratch();
    let file = dir.path().join("tool.c");
    let source = "#include <level_zero_rs.h>
        #include <level_zero/zes_api.h>
        static void typed(ze_mem_free_params_t *params, ze_result_t result, void *data, void **state) {
            (void)result, (void)data, *state = LZRS_ARGUMENT(params, 1, void *);
        }
        ze_result_t hook(lzrs_tracer_t *tracer) {
            return lzrs_tracer_set_callbacks(tracer, \"zeMemFree\", LZRS_CALLBACK(typed), NULL, NULL);
        }\n";
    std::fs::write(&file, source).unwrap();
    for headers in [need!(stack::old_headers()), need!(stack::headers())] {
        for (compiler, language) in [
            ("cc", ["-xc", "-std=c99"]),
            ("c++", ["-xc++", "-std=c++17"]),
        ] {
            Run::new(need!(program(compiler)))
                .args(language)
                .args([
                    "-fsyntax-only",
                    "-Wall",
                    "-Wextra",
                    "-pedantic",
                    "-Werror",
                    "-isystem",
                ])
                .arg(headers.parent().unwrap())
                .arg("-I")
                .args([root().join("capi/library/include"), file.clone()])
                .success();
        }
    }
}
