//! Which of Intel's headers make up the API.

use std::path::Path;

/// Prepares bindgen for the headers in `dir`, and for nothing of the C library.
pub(crate) fn builder(dir: &Path) -> bindgen::Builder {
    let tables: &[&str] = if dir.join("ze_ddi_common.h").exists() {
        &["ze_ddi_common.h"]
    } else {
        &["ze_ddi.h", "zes_ddi.h", "zet_ddi.h"]
    };
    let loader = [
        "loader/ze_loader.h",
        "layers/zel_tracing_api.h",
        "layers/zel_tracing_register_cb.h",
    ];
    // The loader's header uses `bool` without including its definition.
    let all = ["stdbool.h"].iter().chain(tables).chain(&loader);
    let includes: String = all.map(|name| format!("#include <{name}>\n")).collect();
    bindgen::builder()
        .header_contents("all.h", &includes)
        .clang_arg(format!("-I{}", dir.display()))
        .allowlist_file(".*/level_zero/.*")
}
