import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { describe, onTestFinished } from "vitest";
import { scratchDirectory } from "../../support/databases.ts";

const MEMORY = "/dev/shm";
const hasOther = ![undefined, statSync(tmpdir()).dev].includes(statSync(MEMORY, { throwIfNoEntry: false })?.dev);

function otherDirectory() {
  const directory = mkdtempSync(`${MEMORY}/batchwright-`);
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Declares a suite twice: with directories on the file system of the scratch directories, and on another. */
export function onEachFileSystem(name, suite) {
  describe(`${name} within a file system`, () => suite(scratchDirectory));
  describe.skipIf(!hasOther)(`${name} to another file system`, () => suite(otherDirectory));
}
