import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { job, step } from "batchwright";
import { csvReader, csvWriter, field, s3Store, sftpStore } from "batchwright/files";
import { tableReader, tableWriter } from "batchwright/sql";

// FROM and TO are each a URL or a table. With STOP, the job sends itself `signal` when `delay` ms have passed since `at`,
// which is a number of rows or a milestone. It does so at the next milestone at the latest, so it never gets further.
const { FROM, TO, STOP = "{}" } = process.env;
const { at, delay, signal } = JSON.parse(STOP);
let state = "running";

function stop() {
  if (state === "stopped") return;
  state = "stopped";
  writeSync(2, "Stopping.\n");
  process.kill(process.pid, signal);
}

function arm() {
  if (state !== "running") return;
  state = "armed";
  if (delay === 0) stop();
  else setTimeout(stop, delay);
}

function reach(milestone) {
  const isPastRows = typeof at === "number" && ["staged", "before step ends"].includes(milestone);
  if (state === "armed" || isPastRows) stop();
  else if (milestone === at) arm();
}

subscribe("batchwright.protocol", ({ point }) => point.endsWith("commit") || reach(point));

async function between(first, last, work) {
  reach(first);
  const result = await work();
  reach(last);
  return result;
}

const watched = (store) => ({
  ...store,
  stage: (...args) => between("staging", "staged", () => store.stage(...args)),
  publish: (...args) => between("publishing", "published", () => store.publish(...args)),
  // A restart discards too, but only the last call takes the things of all epochs.
  discard: (path, stager) =>
    stager.epoch === Infinity
      ? between("cleaning up", "cleaned up", () => store.discard(path, stager))
      : store.discard(path, stager),
});

// A slow machine may pass for a stall, which costs only a try.
const impatient = { stallTimeout: "1s", attempts: 100 };
const fields = { id: field.integer(), amount: field.decimal(), day: field.date(), note: field.text() };
const isUrl = (place) => place.includes("://");

export default job("remote", {
  stores: { "s3://": watched(s3Store(impatient)), "sftp://": watched(sftpStore(impatient)) },
  steps: [
    step("copy")
      .read(isUrl(FROM) ? csvReader(FROM, { fields }) : tableReader(FROM, { key: ["id"] }))
      .process((order) => (order.id % 97 === 0 ? null : order))
      .write(isUrl(TO) ? csvWriter(TO, { fields }) : tableWriter(TO)),
  ],
  listeners: [{ afterChunk: ({ totals }) => typeof at === "number" && totals.read >= at && arm() }],
});
