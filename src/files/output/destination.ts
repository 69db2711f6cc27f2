import type { StepScope } from "../../domain/scope.ts";
import { undoRecordOf } from "../../domain/undo.ts";
import { BatchError, codeOf, JobDefinitionError } from "../../errors/errors.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import type { FileEntry } from "../../stores/file-store.ts";
import { nameOf, shown } from "../../stores/paths.ts";
import { taken } from "../../stores/store-errors.ts";
import { storeOf } from "../../stores/store-of.ts";
import { checkCount } from "../../values/option-checks.ts";
import type { PackagingOptions } from "../packaging/output-packaging.ts";
import { extend, isSame, NO_CONTENT, type Content } from "./disk.ts";
import type { Staging } from "./staging.ts";

export interface DestinationOptions extends PackagingOptions {
  /** Whether to replace a file that this job instance did not write. */
  readonly overwrite?: boolean | undefined;
  /** Starts a new file after this many items. The file's name then holds `{n}`, or `{nnn}` for 001, 002 and so on. */
  readonly itemsPerFile?: number | undefined;
  /** False to leave no file if there is no item. By default there is one, with what the format has besides items. */
  readonly writeEmpty?: boolean | undefined;
}

/** Output that is whole and durable, and waits only to be made visible. */
export interface SealedOutput<File extends Content = Content> {
  readonly files: readonly File[];
  /** What this instance had put under the same names before. */
  readonly replaces: readonly Content[];
  /** The output's name in its directory. Release 0.1.0 stored none. */
  readonly name?: string;
}

const NUMBER = /\{(n+)\}(?=[^/\\]*$)/;
const BLOCK_SIZE = 256 * 1024;

/** The final name of an output, or the names if it rolls over, and the rules for putting files there in any store. */
export abstract class Destination<Sealed extends SealedOutput = SealedOutput> {
  readonly path: string;
  protected readonly options: DestinationOptions;

  constructor(path: string, options: DestinationOptions) {
    checkCount(options.itemsPerFile, "itemsPerFile");
    if (options.itemsPerFile !== undefined && !NUMBER.test(nameOf(path))) {
      throw new JobDefinitionError(
        `With \`itemsPerFile\`, the name needs a place for the number, as in "part-{n}.csv". ${shown(path)} has none.`,
      );
    }
    this.path = path;
    this.options = options;
  }

  /** The destination that does this one's work in a step. */
  in(_scope: StepScope): Destination {
    return this;
  }

  /**
   * Gives the place in which the scope's epoch builds the output. It refuses to go on if a file is in the way. With
   * `isSpooled`, the bytes of the chunks are only a spool from which the files are made.
   */
  abstract open(scope: StepScope, isSpooled: boolean): Promise<Staging<Sealed>>;

  /** Makes the files visible. It can be repeated, and never makes a file a second time. */
  abstract publish(sealed: Sealed, scope: StepScope): Promise<void>;

  /** In an undoable job, records what `publish` is about to do. */
  async recordForUndo({ files, replaces }: SealedOutput, scope: StepScope): Promise<void> {
    const record = undoRecordOf(scope);
    if (!record) return;
    const { recordOutput } = await import("../undo/file-records.ts");
    for (const [index, file] of files.entries()) {
      const isInTheWay = (await this.find(index, scope)) && !(await this.mayReplace(index, replaces, scope));
      if (!isInTheWay) await recordOutput(record, this.pathOf(index), file, scope);
    }
    const surplus = await this.replaceable(scope, files.length, replaces).catch((error: unknown) => {
      // Publishing removes nothing then.
      if (codeOf(error) === "OUTPUT_EXISTS") return [];
      throw error;
    });
    for (const { path } of surplus) await recordOutput(record, path, undefined, scope);
  }

  /** The spelling of the path under which the job's context lists what the instance has written there. */
  protected abstract get place(): string;

  protected get isEncrypted(): boolean {
    return this.options.encrypt !== undefined;
  }

  pathOf(index: number): string {
    if (this.options.itemsPerFile === undefined) return this.path;
    return this.path.replace(NUMBER, (_, digits: string) => String(index + 1).padStart(digits.length, "0"));
  }

  /** The files that are there, in an unbroken run from the index `first`. It throws if one may not be replaced. */
  async replaceable(scope: StepScope, first = 0, own = this.#written(scope)): Promise<FileEntry[]> {
    const end = this.options.itemsPerFile === undefined ? 1 : Infinity;
    const found: FileEntry[] = [];
    for (let index = first, file; index < end && (file = await this.find(index, scope)); index++) {
      if (!(await this.mayReplace(index, own, scope))) throw taken(file.path);
      found.push(file);
    }
    return found;
  }

  protected find(index: number, scope: StepScope): Promise<FileEntry | undefined> {
    return storeOf(this.path, scope).stat(this.pathOf(index));
  }

  protected async mayReplace(index: number, own: readonly Content[], scope: StepScope): Promise<boolean> {
    return this.options.overwrite === true || this.holds(index, own[index], scope);
  }

  protected async holds(index: number, content: Content | undefined, scope: StepScope): Promise<boolean> {
    if (!content || (await this.find(index, scope))?.size !== content.size) return false;
    return closeAfter(await storeOf(this.path, scope).open(this.pathOf(index)), async (file) => {
      const block = Buffer.allocUnsafe(BLOCK_SIZE);
      let found = NO_CONTENT;
      for (let length; (length = await file.read(block, found.size)) > 0;) {
        found = extend(found, block.subarray(0, length));
      }
      return isSame(found, content);
    });
  }

  /** Notes in the job's context that `files` are this instance's, so that a later step or visit may replace them. */
  protected sealed<File extends Content>(files: readonly File[], scope: StepScope): SealedOutput<File> {
    const sealed = { files, replaces: this.#written(scope), name: nameOf(this.path) };
    scope.jobContext.set(
      this.#key(),
      files.map(({ size, crc }) => ({ size, crc })),
    );
    return sealed;
  }

  protected checkName(earlier: string | undefined, now: string): void {
    if (earlier === undefined || earlier === now) return;
    throw new BatchError(
      "OUTPUT_RENAMED",
      `This step has written all of ${earlier}, and its output is now named ${now}. Run the job with ` +
        "the earlier name. Make a name from the job's parameters and not from the clock, so that a restart has the same.",
    );
  }

  protected warnOfCollection(index: number, { log }: StepScope): void {
    const path = shown(this.pathOf(index));
    log.warn(`${path} is neither staged nor in place. It is taken to have been collected, and is not written again.`);
  }

  #key(): string {
    return `batchwright.wrote:${this.place}`;
  }

  #written(scope: StepScope): readonly Content[] {
    return scope.jobContext.get<readonly Content[]>(this.#key()) ?? [];
  }
}
