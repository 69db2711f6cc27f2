import { closeSync, openSync, readSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { StepScope } from "../../../domain/scope.ts";
import type { ScratchBytes, ScratchSpace } from "../../../runtime/scratch-space.ts";
import { makeDirectory } from "../../../stores/local-disk.ts";
import { overlayOf } from "../../../stores/store-of.ts";
import { PRIVATE, StagingFiles, type StagingArea } from "../../output/staging-area.ts";
import type { Staged } from "../../output/staging.ts";

/** Where a sort keeps its runs and its spool, each of which is written from its start to its end. */
export interface RunFiles {
  /** Whether they outlast the process, and so may have been lost or changed by the time that they are read. */
  readonly areDurable: boolean;
  prepare(directory: string): Promise<void>;
  writer(directory: string): Pick<StagingFiles, "write" | "sync" | "close">;
  /** Fills `into` from `position`, and returns the number of bytes. */
  read(path: string, into: Uint8Array, position: number): number;
  spool(area: StagingArea, spool: Staged, path: string): AsyncIterable<Buffer> | Iterable<Buffer>;
  remove(path: string): Promise<void>;
}

export function runFilesOf(scope: StepScope): RunFiles {
  const space = overlayOf(scope)?.scratch;
  if (!space) return onDisk;
  const files = inScratchSpaces.get(space) ?? inScratchSpace(space);
  inScratchSpaces.set(space, files);
  return files;
}

const onDisk: RunFiles = {
  areDurable: true,
  prepare: makeDirectory,
  writer: (directory) => new StagingFiles(`sorted runs to ${directory}`, directory, PRIVATE),
  // It opens the file for each block, so that thousands of runs need no more than one descriptor.
  read(path, into, position) {
    const fd = openSync(path, "r");
    try {
      return readSync(fd, into, 0, into.length, position);
    } finally {
      closeSync(fd);
    }
  },
  spool: (area, spool, path) => area.blocksOf([spool], () => path),
  remove: (path) => rm(path, { force: true }),
};

const inScratchSpaces = new WeakMap<ScratchSpace, RunFiles>();

/** For a dry run. The paths are mere names. */
function inScratchSpace(space: ScratchSpace): RunFiles {
  const files = new Map<string, ScratchBytes>();
  const done = async (): Promise<void> => {};
  const read: RunFiles["read"] = (path, into, position) => files.get(path)?.read(into, position) ?? 0;
  const write = (path: string, offset: number, bytes: Uint8Array): void => {
    if (offset === 0) files.set(path, space.create());
    files.get(path)?.append(bytes);
  };
  return {
    areDurable: false,
    prepare: done,
    writer: () => ({ write, sync: done, close: done }),
    read,
    spool(_area, { size }, path) {
      const bytes = Buffer.allocUnsafe(size);
      return [bytes.subarray(0, read(path, bytes, 0))];
    },
    remove: async (path) => void files.delete(path),
  };
}
