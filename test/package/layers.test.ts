import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

test.each([
  ["engine/loop.ts", "../domain/job.ts", 0],
  ["engine/chunk/loop.ts", "../run.ts", 0],
  ["engine/target.ts", "../repository/claim.ts", 0],
  ["engine/chunk/loop.ts", "../../repository/claim.ts", 1],
  ["engine/chunk/loop.ts", "../../database/driver.ts", 1],
  ["domain/job.ts", "../engine/loop.ts", 1],
  ["engine/loop.ts", "../files/csv.ts", 1],
  ["stray/file.ts", "../domain/job.ts", 1],
])("the layering check, given %s importing %s, exits %i", async (file, target, expected) => {
  const { directory } = testProject({ [`src/${file}`]: `import { x } from "${target}";` });

  const check = startProcess(process.execPath, [join(PACKAGE_ROOT, "scripts/check-layers.js")], { cwd: directory });

  expect((await check.ended).code).toBe(expected);
});

test.each([
  ["sql/writer.ts", 'if (tx.dialect === "mysql") quote();', 1],
  ["sql/writer.ts", 'switch (name) { case "postgres": }', 1],
  ["sql/writer.ts", "const locks = { sqlite: none };", 1],
  ["database/guard.ts", "const lock = LOCKS[tx.dialect];", 1],
  ["sql/writer.ts", "if (dialectOf(tx).isEmbedded) open(`sqlite:${path}`);", 0],
  ["database/mysql/driver.ts", 'if (name === "mysql") quote();', 0],
])("the check for a dialect's name, given %s with %s, exits %i", async (file, code, expected) => {
  const { directory } = testProject({ [`src/${file}`]: code });

  const check = startProcess(process.execPath, [join(PACKAGE_ROOT, "scripts/check-layers.js")], { cwd: directory });

  expect((await check.ended).code).toBe(expected);
});
