import { iterableReader, job, rejectReader, step, ValidationError } from "batchwright";
import { sandbox } from "batchwright/testing";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";

const refuse = () => {
  throw new ValidationError("No.");
};

test("rejectReader gives each earlier reject once, over pages and a restart, and none of its own step's", async () => {
  await using box = await sandbox();
  const lines: unknown[] = [];
  let commits = 0;
  const afterChunk = () => {
    if (++commits === 3) throw new Error("Run it again.");
  };
  const reporting = job("reporting", {
    steps: [
      step("load", { skip: { limit: Infinity } })
        .read(iterableReader(() => range(1, 1500)))
        .process(refuse)
        .write(() => {}),
      step("report", { chunkSize: 400, skip: { limit: 1 }, listeners: [{ afterChunk }] })
        .read(rejectReader())
        .process(({ line }) => (line === 1 ? refuse() : line))
        .write((items) => void lines.push(...items)),
    ],
  });

  await expect(box.run(reporting)).rejects.toThrow("Run it again.");
  await box.run(reporting);

  expect(lines).toEqual(range(2, 1500));
});
