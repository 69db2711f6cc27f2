import { createRequire } from "node:module";
import { BatchError } from "batchwright";
import { sandbox } from "batchwright/testing";
import { expect, test } from "vitest";
import importOrders from "./import-orders.js";

test("the job skips what is bad", { timeout: 120_000 }, async () => {
  const box = await sandbox();
  const execution = await box.run(importOrders, { files: "orders.csv" });
  expect(await box.rejects(execution)).toHaveLength(2);
  await box.close();
});

test("a CommonJS library gets the same classes", () => {
  expect(createRequire(import.meta.url)("batchwright").BatchError).toBe(BatchError);
});
