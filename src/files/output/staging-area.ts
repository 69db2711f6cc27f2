import { hash } from "node:crypto";
import { readdir, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { BatchError } from "../../errors/errors.ts";
import type { Content } from "./content.ts";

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
