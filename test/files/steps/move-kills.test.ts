import { renameSync, writeFileSync } from "node:fs";
import { rename } from "node:fs/promises";
import { moveStep } from "batchwright/files";
import { expect, test, vi } from "vitest";
import { testSteps } from "./run-steps.ts";

vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof import("node:fs/promises")>();
  return { ...real, rename: vi.fn(real.rename) };
});

test("a restart puts back a local delivery that a move has taken for the original", async () => {
  const { run, failure, names, read, path } = await testSteps({ "in.csv": "today" });
  const move = moveStep("move", { from: path("in.csv"), to: path("out.csv") });
  vi.mocked(rename).mockImplementationOnce(async (from, hidden) => {
    writeFileSync(path("next"), "tomorrow");
    renameSync(path("next"), from);
    renameSync(from, hidden);
    throw new Error("Interrupted.");
  });
  expect(await failure(move)).toContain("Interrupted.");

  await run(move);

  expect([names(), read("in.csv"), read("out.csv")]).toEqual([["in.csv", "out.csv"], "tomorrow", "today"]);
});
