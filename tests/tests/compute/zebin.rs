//! A native binary for Intel's driver, whose kernels have parameters and no code. Discarded work needs no more.

use std::fmt::Write;

const SKYLAKE: u16 = 18;
const EXECUTABLE: u16 = 0xff12;
const CODE: u32 = 1;
const STRINGS: u32 = 3;
const ZE_INFO: u32 = 0xff00_0011;

/// Each kernel has a name, and a letter for each parameter: `p` for a pointer, `v` for a value of 4 bytes.
pub(crate) fn for_skylake(kernels: &[(&str, &str)]) -> Vec<u8> {
    let (mut info, mut sections) = ("version: '1.8'\nkernels:\n".to_owned(), Vec::new());
    for (name, parameters) in kernels {
        sections.push((format!(".text.{name}"), CODE, vec![0; 64]));
        writeln!(
            info,
            "  - name: {name}\n    execution_env:\n      simd_size: 16\n    payload_arguments:"
        )
        .unwrap();
        for (index, kind) in parameters.chars().enumerate() {
            let keys: &[&str] = match kind {
                'p' => &[
                    "arg_type: arg_bypointer",
                    "size: 8",
                    "addrmode: stateless",
                    "addrspace: global",
                ],
                _ => &["arg_type: arg_byvalue", "size: 4"],
            };
            writeln!(
                info,
                "      - arg_index: {index}\n        offset: {}",
                index * 8
            )
            .unwrap();
            keys.iter()
                .for_each(|key| writeln!(info, "        {key}").unwrap());
        }
    }
    sections.push((".ze_info".to_owned(), ZE_INFO, info.into_bytes()));
    elf(sections)
}

/// A 64-bit ELF file of sections, each with its name, type and contents.
fn elf(mut sections: Vec<(String, u32, Vec<u8>)>) -> Vec<u8> {
    sections.insert(0, (String::new(), 0, Vec::new()));
    let names: String = sections.iter().map(|it| format!("{}\0", it.0)).collect();
    sections.push((
        ".strtab".to_owned(),
        STRINGS,
        (names + ".strtab\0").into_bytes(),
    ));

    let (mut file, mut headers, mut name_offset) = (vec![0; 64], Vec::new(), 0_u32);
    for (name, kind, contents) in &sections {
        headers.extend([name_offset, *kind].map(u32::to_le_bytes).concat());
        headers.extend(
            [0, 0, file.len(), contents.len(), 0, 1, 0]
                .map(usize::to_le_bytes)
                .concat(),
        );
        file.extend(contents);
        file.resize(file.len().next_multiple_of(8), 0);
        name_offset += name.len() as u32 + 1;
    }
    let (count, headers_offset) = (sections.len() as u16, file.len());
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    file[16..22].copy_from_slice(&[EXECUTABLE, SKYLAKE, 1].map(u16::to_le_bytes).concat());
    file[40..48].copy_from_slice(&headers_offset.to_le_bytes());
    file[52..64].copy_from_slice(
        &[64, 0, 0, 64, count, count - 1]
            .map(u16::to_le_bytes)
            .concat(),
    );
    [file, headers].concat()
}
