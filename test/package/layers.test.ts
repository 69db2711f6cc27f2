import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

test.each([
  ["engine/loop.ts", "../domain/job.ts", 0],
  ["engine/chunk/loop.ts", "../run.ts", 0],
  ["domain/job.ts", "../engine/loop.ts", 1],
  ["engine/loop.ts", "../files/csv.ts", 1],
  ["stray/file.ts", "../domain/job.ts", 1],
])("the layering check, given %s importing %s, exits %i", async (file, target, expected) => {
  const { directory } = testProject({ [`src/${file}`]: `import { x } from "${target}";` });

  const check = startProcess(process.execPath, [join(PACKAGE_ROOT, "scripts/check-layers.js")], { cwd: directory });

  expect((await check.ended).code).toBe(expected);
});
