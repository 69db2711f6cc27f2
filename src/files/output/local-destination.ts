import { rm } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { inputsOf } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import { findStagedOutputs } from "../../domain/staged-outputs.ts";
import { BatchError } from "../../errors/errors.ts";
import { closeAfter, settled } from "../../runtime/awaitable.ts";
import type { FileEntry } from "../../stores/file-store.ts";
import { makeDirectory, statOf, syncDirectory } from "../../stores/local-disk.ts";
import { placeOf } from "../../stores/paths.ts";
import { taken } from "../../stores/store-errors.ts";
import { usesDisk } from "../../stores/store-of.ts";
import { Destination, type SealedOutput } from "./destination.ts";
import { contentOf, extend, isSame, NO_CONTENT } from "./disk.ts";
import { RemoteDestination } from "./remote-destination.ts";
import { keptBlocks, repositoryStaging } from "./repository-staging.ts";
import { StagingArea, StagingFiles } from "./staging-area.ts";
import { bytesFor, segmentsOf, type Piece, type Segmented, type Staged, type Staging } from "./staging.ts";

interface SealedOnDisk extends SealedOutput<Staged> {
  /** The directory's inode, which tells whether a file missing on restart was collected or is on another disk. */
  readonly directory: string;
}

/** An output on the local disk. It is built in hidden files beside its name, and renamed into place. */
export class LocalDestination extends Destination<SealedOnDisk> {
  protected get place(): string {
    return resolve(this.path);
  }

  override in(scope: StepScope): Destination {
    return usesDisk(this.path, scope) ? this : new RemoteDestination(this.path, this.options);
  }

  /** Refuses to go on if a file is in the way. Returns the permissions of the one that will be replaced, if any. */
  async claim(scope: StepScope): Promise<number | undefined> {
    await this.replaceable(scope);
    const mode = (await statOf(this.pathOf(0)))?.mode;
    return mode === undefined ? undefined : (mode & 0o777) | 0o600;
  }

  async open(scope: StepScope, isSpooled: boolean): Promise<Staging<SealedOnDisk>> {
    const area = new StagingArea(this.path, scope.step.key);
    const disk = diskStaging(area, scope.step.epoch, isSpooled, await this.claim(scope));
    const staging = this.isEncrypted ? withSpoolInRepository(disk, area, this.place, scope) : disk;
    return {
      ...staging,
      seal: async (files, closing, last) => {
        const sealed = this.sealed(await staging.seal(files, closing, last), last);
        await findStagedOutputs(last)?.begin(this.place, last.tx);
        return { ...sealed, directory: await inodeOf(area.directory) };
      },
    };
  }

  async publish(
    { files, replaces, directory, name = basename(this.path) }: SealedOnDisk,
    scope: StepScope,
  ): Promise<void> {
    this.checkName(name, basename(this.path));
    const area = new StagingArea(this.path, scope.step.key);
    const outputs = findStagedOutputs(scope);
    const moves: [string, string][] = [];
    for (const [index, file] of files.entries()) {
      const [staged, final] = [area.path(file.epoch, index), this.pathOf(index)];
      inputsOf(scope)?.replace(placeOf(final), "made");
      const size = (await statOf(staged))?.size;
      if (size !== undefined) {
        const isOwn = file.epoch === scope.step.epoch;
        if (size !== file.size || !(isOwn || isSame(await contentOf(staged), file))) throw area.damaged(staged);
        if ((await this.find(index, scope)) && !(await this.mayReplace(index, replaces, scope))) throw taken(final);
        moves.push([staged, final]);
      } else if (!(await this.holds(index, file, scope))) {
        const wasPublished = (await area.hasWitness(staged)) || !(await outputs?.isUnpublished(this.place));
        if (!wasPublished || file.epoch === scope.step.epoch || (await inodeOf(area.directory)) !== directory)
          throw area.damaged(staged);
        this.warnOfCollection(index, scope);
      }
    }
    // Higher numbers from an earlier, longer output would pass for a part of this one.
    const surplus = moves.length > 0 || files.length === 0 ? await this.replaceable(scope, files.length, replaces) : [];
    for (const { path } of surplus.reverse()) {
      inputsOf(scope)?.replace(placeOf(path), "moved");
      await rm(path, { force: true });
    }
    for (const [staged, final] of moves) await area.publish(staged, final);
    await syncDirectory(area.directory);
    // Once the witnesses are swept, only the repository can show that the files were published.
    await outputs?.remove(this.place, scope.step.key);
    await area.sweep(Infinity, []);
    await syncDirectory(area.directory);
  }

  protected override async find(index: number, scope: StepScope): Promise<FileEntry | undefined> {
    const [path, file] = [this.pathOf(index), await super.find(index, scope)];
    if (file || (await statOf(path).catch(() => undefined))?.isFile() !== false) return file;
    throw new BatchError("FILE_UNWRITABLE", `Cannot write ${path}: it is not a regular file. Give the path of one.`);
  }
}

async function inodeOf(path: string): Promise<string> {
  return String((await statOf(path))?.ino);
}

/** A partner may collect all that is in the output's directory, hidden or not. So no plaintext is ever put there. */
function withSpoolInRepository(
  disk: Staging<Staged[]>,
  area: StagingArea,
  place: string,
  scope: StepScope,
): Staging<Staged[]> {
  const kept = repositoryStaging(place, scope, (finished, closing, last) => {
    const files = finished.map(({ content, convert }, index) => {
      const tail = bytesFor(index, closing);
      const spool = keptBlocks({ place, stepKey: scope.step.key, index }, content, last, { tail, tx: last.tx });
      return { content, convert: () => convert?.(spool) ?? spool };
    });
    return disk.seal(files, [], last);
  });
  return {
    ...kept,
    async takeOver(committed, signal) {
      await makeDirectory(area.directory);
      await area.sweep(scope.step.epoch, []);
      await kept.takeOver(committed, signal);
    },
    close: () => closeAfter(kept, () => disk.close()),
  };
}

/** Staging files of this epoch's own, which no earlier owner has a descriptor for. */
function diskStaging(
  area: StagingArea,
  epoch: number,
  isSpooled: boolean,
  mode: number | undefined,
): Staging<Staged[]> {
  const files = new StagingFiles(area.output, area.directory, mode);
  const pathOf = (owner: number, index: number): string => area.path(owner, index, isSpooled);
  const blocksOf = (segments: readonly Staged[], index: number): AsyncIterable<Buffer> =>
    area.blocksOf(segments, (owner) => pathOf(owner, index));
  let written = Promise.resolve();
  /** A file that was created but is in no flushed state yet, and so is removed on close. */
  let unreported: string | undefined;

  /** Resolves when the pieces have been written, after all those before them. */
  function write(pieces: readonly Piece[]): Promise<void> {
    unreported = undefined;
    return (written = written.then(async () => {
      for (const { index, offset, bytes, ends } of pieces) {
        const path = pathOf(epoch, index);
        await files.writeInPool(path, offset, bytes);
        if (ends) files.cut(path, offset + bytes.length);
      }
    }));
  }

  /** The file in one staging file: this epoch's, if others hold segments of it. */
  async function gather(file: Segmented, index: number, signal: AbortSignal): Promise<Staged> {
    const { size, crc, earlier } = file;
    if (!earlier) return { epoch: file.epoch, size, crc };
    await copy(blocksOf(file.epoch === epoch ? earlier : segmentsOf(file), index), index, signal);
    return { epoch, size, crc };
  }

  /** Writes from the start of this epoch's final file of that index. */
  async function copy(blocks: AsyncIterable<Uint8Array>, index: number, signal: AbortSignal): Promise<Staged> {
    const path = area.path(epoch, index);
    let content = NO_CONTENT;
    for await (const bytes of blocks) {
      signal.throwIfAborted();
      files.write(path, content.size, bytes);
      content = extend(content, bytes);
    }
    if (isSpooled) files.cut(path, content.size);
    // Otherwise opening the next file would sync this one synchronously, and block the heartbeat.
    await files.sync();
    return { epoch, ...content };
  }

  return {
    async takeOver(committed, signal) {
      await makeDirectory(area.directory);
      const needed = committed.flatMap((file, index) =>
        [file, ...(file.earlier ?? [])].map((segment) => pathOf(segment.epoch, index)),
      );
      await area.sweep(epoch, needed);
      for (const [index, file] of committed.entries()) {
        for await (const _ of blocksOf(segmentsOf(file), index)) signal.throwIfAborted();
      }
      for (const [index, full] of committed.slice(0, -1).entries()) {
        const path = pathOf(full.epoch, index);
        if ((await statOf(path))?.size !== full.size) throw area.damaged(path);
      }
      const path = pathOf(epoch, committed.length - 1);
      files.create(path);
      unreported = path;
    },

    async keep(pieces) {
      await write(pieces);
      await files.sync();
    },

    async seal(finished, closing, { signal }) {
      await write(closing);
      const sealed: Staged[] = [];
      for (const [index, { content, convert }] of finished.entries()) {
        const converted = convert?.(blocksOf(segmentsOf(content), index));
        sealed.push(await (converted ? copy(converted, index, signal) : gather(content, index, signal)));
      }
      await files.sync();
      return sealed;
    },

    async close() {
      await settled(written);
      await files.close();
      if (unreported) await rm(unreported, { force: true });
    },
  };
}
