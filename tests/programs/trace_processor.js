// Loads a trace into Perfetto's trace processor, and prints the one text that a query gives.
// Usage: node trace_processor.js FOLDER TRACE SQL
// FOLDER has the WebAssembly build that Perfetto's web page runs in a worker, so this acts as one.
// @ts-check
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const [folder, trace, sql] = process.argv.slice(2);
// Numbers from Perfetto's trace_processor.proto.
const [APPEND, FINALIZE, QUERY] = [1, 2, 3];

/** @type {(number: number) => number[]} */
const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);

/** @type {(tag: number, bytes: Buffer) => Buffer} */
const field = (tag, bytes) =>
  Buffer.concat([Buffer.from([...varint(tag * 8 + 2), ...varint(bytes.length)]), bytes]);

/** The contents of a message's fields with this tag. @type {(bytes: Buffer, tag: number) => Buffer[]} */
function fields(bytes, tag) {
  let at = 0;
  /** @type {() => number} */
  const number = () => (bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * number());
  const found = [];
  while (at < bytes.length) {
    const key = number();
    const length = key % 8 === 1 ? 8 : key % 8 === 2 ? number() : (number(), 0);
    if (key === tag * 8 + 2) found.push(bytes.subarray(at, at + length));
    at += length;
  }
  return found;
}

/** @type {Uint8Array[]} */
const replies = [];
const port = {
  onmessage: (/** @type {object} */ _) => {},
  postMessage: (/** @type {Uint8Array} */ bytes) => replies.push(bytes),
};
const self = { location: { href: "file:///" }, onmessage: (/** @type {object} */ _) => {} };

/** The worker loads its code through this. It gets a file of the folder. */
class Request {
  /** @type {(method: string, name: string) => void} */
  open = (_, name) => void (this.response = fs.readFileSync(path.join(folder, name)));
  send() {}
}

/** @type {(method: number, body: Buffer) => void} */
function request(method, body) {
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 * 8, method]), body])) });
}

function query() {
  self.onmessage({ data: port });
  request(APPEND, field(101, fs.readFileSync(trace)));
  request(FINALIZE, Buffer.alloc(0));
  request(QUERY, field(103, field(1, Buffer.from(sql))));
  /** @type {(...tags: number[]) => string} */
  const text = (...tags) =>
    tags.reduce((all, tag) => all.flatMap((it) => fields(it, tag)), [Buffer.concat(replies)]).join("");
  const error = text(1, 5) + text(1, 201, 2) + text(1, 212, 1) + text(1, 203, 2);
  if (error) throw new Error(error);
  console.log(text(1, 203, 3, 5).replace(/\0$/, ""));
}

const source = fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8");
const globals = { self, XMLHttpRequest: Request, WorkerGlobalScope: class {}, process: undefined };
vm.compileFunction(source, Object.keys(globals))(...Object.values(globals));
// The engine gives no sign of being ready, but by then it has nothing left to wait for.
process.once("beforeExit", query);
