// A job that checks a file, loads it twice and archives it, and a sender who acts at the points of its commit protocol.
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { join } from "node:path";
import { job, partitioned, step } from "batchwright";
import { checkFile, csvReader, field, fileParts, moveStep } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";

export const HEADER = "id,amount\n";

const rowsOf = (name, count) => Array.from({ length: count }, (_, at) => `${name}-${at},10\n`).join("");

/** Each gives the next content from the one that waits, and says whether it is renamed into place. */
export const ACTS = {
  replace: (_, serial) => [HEADER + rowsOf(serial, 5), true],
  "replace with a bad file": (_, serial) => [`${HEADER}${rowsOf(serial, 4)}${serial}-4,xx\n`, true],
  overwrite: (_, serial) => [HEADER + rowsOf(serial, 5), false],
  append: (old, serial) => [old + rowsOf(serial, 2), false],
  mend: (old, serial) => [old.replace(/\w+\n$/, `${20 + serial}\n`), false],
  resend: (old) => [old, true],
};

/** Every content that the sender has delivered, in order. */
export function deliveries(directory) {
  const log = join(directory, "sent.jsonl");
  return existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").map(JSON.parse) : [];
}

export function send(directory, act) {
  const [path, temporary] = [join(directory, "in/day.csv"), join(directory, "upload")];
  const old = existsSync(path) ? readFileSync(path, "utf8") : undefined;
  const [content, isRenamed] = ACTS[old === undefined ? "replace" : act](old, deliveries(directory).length);
  appendFileSync(join(directory, "sent.jsonl"), `${JSON.stringify(content)}\n`);
  if (act === "append" && old !== undefined) appendFileSync(path, content.slice(old.length));
  else writeFileSync(isRenamed ? temporary : path, content);
  if (isRenamed) renameSync(temporary, path);
}

/** Plays `[point, act]` pairs, where points count from 0. Returns what ends that, and says how many points were passed. */
export function play(directory, script) {
  let passed = 0;
  const onPoint = () => {
    for (const [, act] of script.filter(([point]) => point === passed)) {
      if (act === "kill") process.kill(process.pid, "SIGKILL");
      else send(directory, act);
    }
    passed++;
  };
  subscribe("batchwright.protocol", onPoint);
  return () => (unsubscribe("batchwright.protocol", onPoint), passed);
}

if (process.env.SENDER) play(...JSON.parse(process.env.SENDER));

export const SHAPES = ["one file", "a glob", "parts", "another database"];

export default job("posting", {
  steps({ directory, shape }) {
    const from = join(directory, shape === "a glob" ? "in/*.csv" : "in/day.csv");
    const reader = csvReader(from, { fields: { id: field.text(), amount: field.integer() }, bufferSize: 16 });
    const target = shape === "another database" ? database(`sqlite:${join(directory, "ledger.db")}`) : undefined;
    const load = (table, source) =>
      step(table, { chunkSize: 3, database: target }).read(source).write(tableWriter(table));
    const parts = shape === "parts" && fileParts(reader, { parts: 2 });
    return [
      checkFile("check", reader),
      parts
        ? partitioned("in parts", { by: parts, step: (part) => load("debits", parts.reader(part)) })
        : load("debits", reader),
      load("credits", reader),
      moveStep("archive", { from, to: join(directory, "archive/") }),
    ];
  },
});
