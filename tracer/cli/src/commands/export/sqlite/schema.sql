CREATE TABLE processes (id INTEGER PRIMARY KEY, host TEXT, rank INTEGER, pid INTEGER, program TEXT);
CREATE TABLE threads (process INTEGER, thread INTEGER, name TEXT);
CREATE TABLE devices (process INTEGER, device INTEGER, name TEXT, model TEXT, pci TEXT, uuid TEXT, driver TEXT);
CREATE TABLE kernels (process INTEGER, name TEXT, demangled TEXT, simd_width INTEGER,
    local_bytes INTEGER, private_bytes INTEGER, spill_bytes INTEGER, jit INTEGER);
CREATE TABLE calls (process INTEGER, thread INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER,
    count INTEGER, total_ns INTEGER, error TEXT, stack INTEGER);
CREATE TABLE commands (process INTEGER, thread INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER,
    kind TEXT, device INTEGER, queue INTEGER, append_ns INTEGER, submit_ns INTEGER,
    bytes INTEGER, group_count INTEGER, group_size INTEGER, untimed TEXT, stack INTEGER);
CREATE TABLE barriers AS SELECT * FROM commands;
CREATE TABLE ranges (process INTEGER, thread INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER, kind TEXT);
CREATE TABLE allocations (process INTEGER, thread INTEGER, kind TEXT, start_ns INTEGER, end_ns INTEGER,
    device INTEGER, address INTEGER, bytes INTEGER, stack INTEGER);
CREATE TABLE frames (stack INTEGER, depth INTEGER, function TEXT, file TEXT, line INTEGER, module TEXT, address TEXT);
CREATE TABLE notes (note TEXT);
