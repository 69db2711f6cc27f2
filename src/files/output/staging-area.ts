import { hash } from "node:crypto";
import { readdir, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { BatchError } from "../../errors/errors.ts";
import { blocksOf, type Content, extend, isSame, NO_CONTENT } from "./content.ts";

/** A staging file: the epoch that wrote it, and what it holds. */
export interface Staged extends Content {
  readonly epoch: number;
}

/** The hidden files in which one visit to a step builds one output, in the directory where that will appear. */
export class StagingArea {
  readonly directory: string;
  readonly #output: string;
  readonly #prefix: string;

  constructor(output: string, stepKey: string) {
    this.#output = output;
    this.directory = dirname(resolve(output));
    // The output's own name is left out, so that no pattern for it can match.
    const id = hash("sha256", `${stepKey}/${basename(output)}`, "hex").slice(0, 24);
    this.#prefix = `.batchwright-${id}.`;
  }

  /** Where `epoch` writes the output's file of that index, or the spool for it. */
  path(epoch: number, index: number, isSpool = false): string {
    return join(this.directory, `${this.#prefix}${epoch}.${index + 1}.${isSpool ? "spool" : "staged"}`);
  }

  /** Removes the files of epochs before `epoch`, apart from those to `keep`. */
  async sweep(epoch: number, keep: readonly string[]): Promise<void> {
    const kept = new Set(keep);
    for (const name of await readdir(this.directory)) {
      const path = join(this.directory, name);
      const isOlder = name.startsWith(this.#prefix) && parseInt(name.slice(this.#prefix.length)) < epoch;
      if (isOlder && !kept.has(path)) await rm(path, { force: true });
    }
  }

  damaged(path: string): BatchError {
    return new BatchError(
      "STAGING_DAMAGED",
      `The output committed so far for ${this.#output} should be in ${path}, which is missing or has changed. ` +
        "Run the job where that file is, with the same output path, or anew with a different identifying parameter.",
    );
  }
}

/**
 * A file that several epochs may have written. Each has its segment in a staging file of its own, at the offset that it
 * will have in the whole, so a restart copies nothing before it goes on. Sizes and CRCs count from the start of the whole.
 */
export interface Segmented extends Staged {
  /** The segments before the last, in order. */
  readonly earlier?: readonly Staged[];
}

/** The segments that hold any bytes. */
export function segmentsOf({ earlier = [], epoch, size, crc }: Segmented): readonly Staged[] {
  return size > (earlier.at(-1)?.size ?? 0) ? [...earlier, { epoch, size, crc }] : earlier;
}

/** The bytes of the segments, in order. It throws at the end of one that is not as it was committed. */
export async function* checkedBlocks(
  segments: readonly Staged[],
  area: StagingArea,
  pathOf: (segment: Staged) => string,
): AsyncGenerator<Buffer> {
  let content = NO_CONTENT;
  for (const segment of segments) {
    const path = pathOf(segment);
    for await (const block of blocksOf(path, segment.size, content.size)) {
      content = extend(content, block);
      yield block;
    }
    if (!isSame(content, segment)) throw area.damaged(path);
  }
}
