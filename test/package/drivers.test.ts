import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchDirectory } from "../support/databases.ts";
import { PACKAGE_ROOT, startProcess } from "../support/processes.ts";

const manifestOf = (path: string) => JSON.parse(readFileSync(join(PACKAGE_ROOT, path, "package.json"), "utf8"));

const { dependencies, peerDependencies, engines } = manifestOf(".");

test.each(["pg", "mysql2"])("no minor release of %s is admitted beyond the one that the tests run on", (name) => {
  const [major, minor] = manifestOf(`node_modules/${name}`).version.split(".").map(Number);

  expect(peerDependencies[name]).toMatch(new RegExp(`^~${major}\\.${minor}\\.|<${major}\\.${minor + 1}\\.0$`));
});

test("every package manager installs a better-sqlite3 for each Node that is admitted", () => {
  const { version, engines: supported } = manifestOf("node_modules/better-sqlite3");

  expect(dependencies["better-sqlite3"]).toMatch(new RegExp(`^\\^${parseInt(version)}[.\\d]+$`));
  // pnpm installs no dependency that is also an optional peer.
  expect(peerDependencies).not.toHaveProperty("better-sqlite3");
  for (const [major] of engines.node.matchAll(/\d+(?=\.\d+\.)/g)) expect(supported.node).toContain(`${major}.x`);
});

test.each([
  ["12.8.0", true],
  ["11.10.0", false],
  ["13.0.0", Number(process.versions.napi) >= 10],
])("the application's own better-sqlite3 %s is used in place of ours: %s", async (version, isUsed) => {
  const modules = join(scratchDirectory(), "node_modules");
  const [ours, theirs] = [join(modules, "batchwright"), join(modules, "better-sqlite3")];
  for (const name of ["package.json", "dist"]) cpSync(join(PACKAGE_ROOT, name), join(ours, name), { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(ours, "node_modules"));
  mkdirSync(theirs);
  writeFileSync(join(theirs, "package.json"), JSON.stringify({ version }));
  const library = JSON.stringify(join(PACKAGE_ROOT, "node_modules/better-sqlite3"));
  writeFileSync(join(theirs, "index.js"), `console.log("theirs"); module.exports = require(${library});`);
  const program = `await (await import("batchwright")).openRepository("sqlite:a.db"); console.log("opened")`;

  const options = { cwd: dirname(modules) };
  const { stdout } = await startProcess(process.execPath, ["--input-type=module", "-e", program], options).ended;

  expect(stdout).toBe(isUsed ? "theirs\nopened\n" : "opened\n");
});
