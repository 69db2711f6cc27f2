import {
  appendFileSync,
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";

import { join } from "node:path";
import { checkReader, checkWriter, ConformanceError } from "batchwright/testing";
import { describe, expect, test } from "vitest";

// Each case is a sound reader or writer with one mistake, so the mistake is what the suite has caught.

const words = ["one", "twö", "three", "four"];

function wordReader(flaw, { bufferSize = 1000 } = {}) {
  const bytes = Buffer.from(words.join("\n"));
  const blocks = Array.from({ length: Math.ceil(bytes.length / bufferSize) }, (_, index) =>
    bytes.subarray(index * bufferSize, (index + 1) * bufferSize),
  );
  const all = (flaw === "decodes each buffer alone" ? blocks.join("") : String(Buffer.concat(blocks))).split("\n");
  return {
    open(position) {
      let next = flaw === "ignores its position" ? 0 : (position?.next ?? 0);
      const [start, reused] = [next, []];
      return {
        read(limit) {
          const first = next;
          const records = all.slice(first, first + (flaw === "ignores the limit" ? 99 : limit));
          if (records.length === 0) return flaw === "never ends" ? { records } : null;
          next += records.length;
          const line = (index) => first + index + 1 - (flaw === "counts lines from the restart" ? start : 0);
          reused.splice(0, Infinity, ...records);
          return {
            records: flaw === "reuses its array" ? reused : records,
            origin: (index) => ({ source: "words", line: line(index) }),
          };
        },
        position() {
          if (flaw === "reports how far it has buffered") return { next: next && all.length };
          if (flaw === "counts from the restart") return { next: next - start };
          return flaw === "keeps a function in its position" ? { next, at: () => next } : { next };
        },
      };
    },
    changedInput: () => (flaw === "always sees a change" ? "words" : undefined),
  };
}

describe("checkReader", () => {
  const check = (flaw, expected = words) => checkReader({ reader: (fed) => wordReader(flaw, fed), expected });

  test("passes a sound reader", () => expect(check(undefined)).resolves.toBeUndefined());

  test("fails a reader whose items are not those expected", async () => {
    const error = await check(undefined, words.slice(1)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConformanceError);
    expect(error.message).toMatch(/^Read without a restart: the items are not those expected.\nExpected: .*\nFound: /);
  });

  test.each([
    ["ignores its position", /^Restarted after 1 records: the records/],
    ["reports how far it has buffered", /^Restarted after 1 records: the records/],
    ["counts from the restart", /^Restarted after 1 records: the records/],
    ["counts lines from the restart", /^Restarted after 1 records: the origins/],
    ["ignores the limit", /read\(1\) returned 4 records/],
    ["never ends", /must return null at the end/],
    ["reuses its array", /^Read in batches of 1/],
    ["keeps a function in its position", /the position cannot be kept/],
    ["decodes each buffer alone", /^Fed in buffers of 1 bytes/],
    ["always sees a change", /changedInput/],
  ])("catches one that %s", (flaw, message) => expect(check(flaw)).rejects.toThrow(message));
});

function wordWriter(flaw, directory) {
  const final = join(directory, "words.txt");
  const stagingOf = (epoch) => join(directory, `.words.${flaw === "shares a file between epochs" ? 0 : epoch}`);
  return {
    open(state, { step: { epoch } }) {
      const kept = flaw === "keeps what was not committed" ? undefined : state?.size;
      const committed = state ? readFileSync(stagingOf(state.epoch)).subarray(0, kept) : Buffer.alloc(0);
      const fd = openSync(stagingOf(epoch), "w");
      let size = writeSync(fd, committed);
      let waiting = state && flaw !== "writes its header at each start" ? "" : "header\n";
      const flush = () => {
        const written = writeSync(fd, waiting, size);
        size += flaw === "counts characters" ? waiting.length : written;
        waiting = "";
        return { epoch, size };
      };
      return {
        pipelined: flaw === "claims to be pipelined",
        async write(items, { tx }) {
          const before = waiting;
          if (flaw !== "keeps what was rolled back") tx.onRollback(() => (waiting = before));
          waiting += items.map((item) => `${item}\n`).join("");
        },
        flush,
        finish() {
          waiting += "footer\n";
          const sealed = flush();
          if (flaw === "publishes in finish") renameSync(stagingOf(epoch), final);
          return sealed;
        },
        close: () => closeSync(fd),
      };
    },
    publish({ epoch }, { step }) {
      if (flaw === "publishes only its own epoch's file") epoch = step.epoch;
      if (flaw === "cannot publish twice" || existsSync(stagingOf(epoch))) renameSync(stagingOf(epoch), final);
      if (flaw === "leaves its files behind") return;
      for (const name of readdirSync(directory)) if (name.startsWith(".")) rmSync(join(directory, name));
    },
  };
}

describe("checkWriter", () => {
  const check = (flaw, options = {}) =>
    checkWriter({ writer: (directory) => wordWriter(flaw, directory), items: words, ...options });

  test("passes a sound writer", async () => {
    const expected = { "words.txt": "header\none\ntwö\nthree\nfour\nfooter\n" };
    await expect(check(undefined, { expected })).resolves.toBeUndefined();
    await expect(check(undefined, { expected: {} })).rejects.toThrow("the output is not that expected");
  });

  test.each([
    ["writes its header at each start", /^Stopped and restarted/],
    ["keeps what was rolled back", /^A chunk rolled back/],
    ["keeps what was not committed", /^Killed with output flushed and not committed, after 1 items/],
    ["counts characters", /^Written in two chunks.*after 2 items/],
    ["shares a file between epochs", /^Taken over from a process that wakes up/],
    ["publishes in finish", /^Killed after finish\(\), before the seal/],
    ["publishes only its own epoch's file", /^Killed after the seal/],
    ["cannot publish twice", /^Killed after publish\(\).*ENOENT/],
    ["leaves its files behind", /the files left are not those/],
    ["claims to be pipelined", /must be synchronous/],
  ])("catches one that %s", (flaw, message) => expect(check(flaw)).rejects.toThrow(message));

  test("catches a function that appends to a file", async () => {
    const writer = (directory) => (items) => appendFileSync(join(directory, "out"), items.join(""));
    await expect(checkWriter({ writer, items: words })).rejects.toThrow(/^A chunk rolled back/);
  });

  test("can leave the takeover out, for a writer that only ever runs on one host", () =>
    expect(check("shares a file between epochs", { wokenOwner: false })).resolves.toBeUndefined());

  test("refuses to pass a writer whose output it cannot see", async () => {
    const writer = (directory) => () => writeFileSync(join(directory, ".elsewhere"), "");
    await expect(checkWriter({ writer, items: words })).rejects.toThrow("Give an `output`");
  });
});
