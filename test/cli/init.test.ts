import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

test.each([
  ['{ "type": "module" }', "jobs/import-orders.ts"],
  ["{}", "jobs/import-orders.mts"],
])(
  "in a project with %s, init writes a job that type-checks, and the command that it prints runs it",
  async (manifest, file) => {
    const compilerOptions = {
      strict: true,
      noEmit: true,
      module: "nodenext",
      skipLibCheck: true,
      types: ["node"],
      typeRoots: [join(PACKAGE_ROOT, "node_modules/@types")],
    };
    const { cli, json, directory } = testProject({
      "package.json": manifest,
      "tsconfig.json": JSON.stringify({ compilerOptions, files: [file] }),
    });
    const [, command = ""] = /batchwright (run .*)/.exec((await cli("init")).stdout) ?? [];

    expect((await json(command)).steps[1]).toMatchObject({
      status: "COMPLETED",
      written: 989,
      filtered: 10,
      skipped: { read: 1 },
    });
    const compiler = startProcess(join(PACKAGE_ROOT, "node_modules/.bin/tsc"), [], { cwd: directory });
    expect(await compiler.ended).toMatchObject({ code: 0, stdout: "" });
  },
);

test("init writes nothing if one of its files is there", async () => {
  const { cli, path } = testProject({ "batch/orders.csv": "mine" });
  expect(await cli("init batch")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/orders.csv is there already/),
  });
  expect([readFileSync(path("batch/orders.csv"), "utf8"), existsSync(path("batch/import-orders.ts"))]).toEqual([
    "mine",
    false,
  ]);
});
