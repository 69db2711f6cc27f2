import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { basename, resolve } from "node:path";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import { checkCount } from "../../values/option-checks.ts";
import { contentOf, isSame, statOf, syncDirectory, type Content } from "./disk.ts";
import { StagingArea, type Staged } from "./staging-area.ts";

export interface DestinationOptions {
  /** Whether to replace a file that this job instance did not write. */
  readonly overwrite?: boolean | undefined;
  /** Starts a new file after this many items. The file's name then holds `{n}`, or `{nnn}` for 001, 002 and so on. */
  readonly itemsPerFile?: number | undefined;
}

/** Output that is whole and synced, and waits only to be renamed. */
export interface SealedOutput {
  readonly files: readonly Staged[];
  /** What this instance had put under the same names before. */
  readonly replaces: readonly Content[];
  /** The directory's inode, which tells whether a file missing on restart was collected or is on another disk. */
  readonly directory: string;
}

const NUMBER = /\{(n+)\}(?=[^/\\]*$)/;

/** The final name of an output, or the names if it rolls over, and the rules for putting files there. */
export class Destination {
  readonly path: string;
  readonly #options: DestinationOptions;

  constructor(path: string, options: DestinationOptions) {
    checkCount(options.itemsPerFile, "itemsPerFile");
    if (options.itemsPerFile !== undefined && !NUMBER.test(basename(path))) {
      throw new JobDefinitionError(
        `With \`itemsPerFile\`, the name needs a place for the number, as in "part-{n}.csv". ${path} has none.`,
      );
    }
    this.path = path;
    this.#options = options;
  }

  /** Refuses to go on if a file is in the way. Returns the permissions of the one that will be replaced, if any. */
  async claim(scope: StepScope): Promise<number | undefined> {
    const own = this.#written(scope);
    for (const index of this.#existingFrom(0)) await this.#checkReplaceable(index, own);
    const mode = (await statOf(this.#pathOf(0)))?.mode;
    return mode === undefined ? undefined : (mode & 0o777) | 0o600;
  }

  /** Notes in the job's context that `files` are this instance's, so that a later step or visit may replace them. */
  async seal(files: readonly Staged[], area: StagingArea, scope: StepScope): Promise<SealedOutput> {
    const sealed = { files, replaces: this.#written(scope), directory: await inodeOf(area.directory) };
    scope.jobContext.set(
      this.#key(),
      files.map(({ size, crc }) => ({ size, crc })),
    );
    return sealed;
  }

  /** Renames each staged file into place. It can be repeated, and never makes a file a second time. */
  async publish({ files, replaces, directory }: SealedOutput, scope: StepScope): Promise<void> {
    const area = new StagingArea(this.path, scope.step.key);
    const moves: [string, string][] = [];
    for (const [index, file] of files.entries()) {
      const [staged, final] = [area.path(file.epoch, index), this.#pathOf(index)];
      const size = (await statOf(staged))?.size;
      if (size !== undefined) {
        const isIntact = size === file.size && (file.epoch === scope.step.epoch || (await holds(staged, file)));
        if (!isIntact) throw area.damaged(staged);
        await this.#checkReplaceable(index, replaces);
        moves.push([staged, final]);
      } else if (!(await holds(final, file))) {
        if (file.epoch === scope.step.epoch || (await inodeOf(area.directory)) !== directory)
          throw area.damaged(staged);
        scope.log.warn(
          `${final} is neither staged nor in place. It is taken to have been collected, and is not written again.`,
        );
      }
    }
    // Higher numbers from an earlier, longer output would pass for a part of this one.
    const surplus = moves.length > 0 ? this.#existingFrom(files.length) : [];
    for (const index of surplus) await this.#checkReplaceable(index, replaces);
    for (const index of surplus.reverse()) await rm(this.#pathOf(index), { force: true });
    for (const [staged, final] of moves) await rename(staged, final);
    await area.sweep(Infinity, []);
    await syncDirectory(area.directory);
  }

  #pathOf(index: number): string {
    if (this.#options.itemsPerFile === undefined) return this.path;
    return this.path.replace(NUMBER, (_, digits: string) => String(index + 1).padStart(digits.length, "0"));
  }

  /** The indexes of the files that are there, in an unbroken run from `first`. */
  #existingFrom(first: number): number[] {
    const end = this.#options.itemsPerFile === undefined ? 1 : Infinity;
    const indexes = [];
    for (let index = first; index < end && existsSync(this.#pathOf(index)); index++) indexes.push(index);
    return indexes;
  }

  async #checkReplaceable(index: number, own: readonly Content[]): Promise<void> {
    const path = this.#pathOf(index);
    const stats = await statOf(path);
    if (stats && !stats.isFile()) {
      throw new BatchError("FILE_UNWRITABLE", `Cannot write ${path}: it is not a regular file. Give the path of one.`);
    }
    if (!stats || this.#options.overwrite || (await holds(path, own[index]))) return;
    throw new BatchError(
      "OUTPUT_EXISTS",
      `${path} exists, and this job instance did not write it. Move it away, or give the writer \`overwrite: true\`.`,
    );
  }

  #key(): string {
    return `batchwright.wrote:${resolve(this.path)}`;
  }

  #written(scope: StepScope): readonly Content[] {
    return scope.jobContext.get<readonly Content[]>(this.#key()) ?? [];
  }
}

async function holds(path: string, content: Content | undefined): Promise<boolean> {
  return content !== undefined && (await statOf(path))?.size === content.size && isSame(await contentOf(path), content);
}

async function inodeOf(path: string): Promise<string> {
  return String((await statOf(path))?.ino);
}
