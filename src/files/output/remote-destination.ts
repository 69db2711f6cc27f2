import { inputsOf } from "../../domain/inputs.ts";
import type { StepScope, WriteScope } from "../../domain/scope.ts";
import { ownerOf, stagedOutputsOf, type StagedOutputs } from "../../domain/staged-outputs.ts";
import { messageOf } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { finishBeforeExit } from "../../runtime/clean-ups.ts";
import type { Seal, StageOptions } from "../../stores/file-store.ts";
import { placeOf } from "../../stores/paths.ts";
import { stagedFileLost } from "../../stores/store-errors.ts";
import { checkWritable, storeOf } from "../../stores/store-of.ts";
import { Destination, type SealedOutput } from "./destination.ts";
import { extend, isSame, NO_CONTENT, type Content } from "./disk.ts";
import { EarlyUpload } from "./early-upload.ts";
import { checkOwnership, fenced } from "./fence.ts";
import { keptBlocks, repositoryStaging } from "./repository-staging.ts";
import { bytesFor, type FinishedFile, type Piece, type Segmented, type Staging } from "./staging.ts";

/** A file that grows past this size is uploaded while it is written. */
const EARLY_UPLOAD_FROM = 2 * 2 ** 20;

/** The steps that have such an upload. Each holds a store's buffers, so a step with many outputs has only one. */
const uploading = new WeakSet<StagedOutputs>();

interface Uploaded extends Content {
  readonly seal: Seal;
}

interface SealedInStore extends SealedOutput<Uploaded> {
  readonly place: string;
  readonly epoch: number;
  /** The versions of the files that follow the last, from an earlier and longer output. */
  readonly surplus: readonly string[];
}

/**
 * An output in any store but the local disk. Its chunks are kept in the repository, which every host can reach, and the
 * store gets only whole files, under names that consumers do not see until the seal has committed.
 */
export class RemoteDestination extends Destination<SealedInStore> {
  protected get place(): string {
    return placeOf(this.path);
  }

  async open(scope: StepScope, isSpooled: boolean): Promise<Staging<SealedInStore>> {
    checkWritable(this.path, scope);
    await this.replaceable(scope);
    const outputs = stagedOutputsOf(scope);
    let mayUploadEarly = !isSpooled && this.pathOf(0) === this.path;
    let inherited: Segmented = { epoch: scope.step.epoch, ...NO_CONTENT };
    let early: EarlyUpload<Uploaded> | undefined;
    let isSealed = false;
    const staging = repositoryStaging(this.place, scope, async (files, closing, last) => {
      const sealed = await finishBeforeExit(this.#seal(files, closing, early, last));
      isSealed = true;
      return sealed;
    });
    /** A store tries once to remove an upload that fails, and a successor that has cleaned up will not come back for it. */
    const abandon = async (upload: EarlyUpload<Uploaded>): Promise<void> => {
      const { epoch } = scope.step;
      // Asked at once, since the repository may be closed before a stalled upload is.
      const asked = isSealed ? false : outputs.isSuperseded(epoch).catch(() => false);
      const [isSuperseded] = await Promise.all([asked, upload.close()]);
      // A seal that was made before the takeover may have committed.
      if (isSuperseded && !isSealed) await this.#discardBefore(epoch + 1, scope);
    };
    return {
      ...staging,

      takeOver: async (files, signal) => {
        await staging.takeOver(files, signal);
        inherited = files[0] ?? inherited;
        if (scope.step.epoch > 1) await this.#discardBefore(scope.step.epoch, scope);
      },

      keep: async (pieces, chunk) => {
        await staging.keep(pieces, chunk);
        if (mayUploadEarly && (pieces[0]?.offset ?? 0) > EARLY_UPLOAD_FROM && !uploading.has(outputs)) {
          uploading.add(outputs);
          early = this.#uploadEarly(inherited, outputs.begin(this.place, chunk.tx), scope);
        }
        early?.add(pieces);
      },

      async close() {
        // A flush may still be under way.
        mayUploadEarly = false;
        await staging.close();
        if (!early) return;
        await settled(finishBeforeExit(abandon(early)));
        uploading.delete(outputs);
      },
    };
  }

  async publish(sealed: SealedInStore, scope: StepScope): Promise<void> {
    this.checkName(sealed.place, this.place);
    const outputs = stagedOutputsOf(scope);
    // The repository works while the store does. What it fails to remove here goes with the record below.
    const removed = settled(outputs.removeSegments(this.place));
    await this.#publishFiles(sealed, scope).finally(() => removed);
    await outputs.remove(this.place, scope.step.key);
  }

  async #publishFiles({ files, replaces, place, epoch, surplus }: SealedInStore, scope: StepScope): Promise<void> {
    const store = storeOf(this.path, scope);
    // They would pass for a part of this output. One at another version has been written since, and stays.
    for (const [at, version] of [...surplus.entries()].reverse()) {
      const index = files.length + at;
      inputsOf(scope)?.replace(placeOf(this.pathOf(index)), "moved");
      if ((await this.find(index, scope))?.version === version) await store.remove([this.pathOf(index)]);
    }
    const outputs = stagedOutputsOf(scope);
    for (const [index, file] of files.entries()) {
      inputsOf(scope)?.replace(placeOf(this.pathOf(index)), "made");
      const overwrite = await this.mayReplace(index, replaces, scope);
      const outcome = await store.publish(this.pathOf(index), file.seal, { overwrite });
      if (outcome === "published" || (await this.holds(index, file, scope))) continue;
      // Nobody else can have published what this epoch has only just sealed.
      if (epoch === scope.step.epoch || (outcome === "lost" && (await outputs.isUnpublished(place))))
        throw stagedFileLost(this.pathOf(index), "has been removed by somebody else");
      this.warnOfCollection(index, scope);
    }
    // After the discard, the store can no longer show that they were published.
    await outputs.markPublished(place);
    await this.#discardBefore(Infinity, scope);
  }

  async #seal(
    files: readonly FinishedFile[],
    closing: readonly Piece[],
    early: EarlyUpload<Uploaded> | undefined,
    scope: WriteScope,
  ): Promise<SealedInStore> {
    const { place } = this;
    const { step, tx, signal, log } = scope;
    const { epoch } = step;
    const outputs = stagedOutputsOf(scope);
    await outputs.begin(place, tx);
    try {
      const uploaded: Uploaded[] = [];
      for (const [index, { content, convert }] of files.entries()) {
        const tail = bytesFor(index, closing);
        const sent = await early
          ?.end(content.size, tail)
          .catch((error: unknown) => log.debug(`${place} is uploaded anew: ${messageOf(error)}`));
        const kept = keptBlocks({ place, stepKey: step.key, index }, content, scope, { tail, tx });
        const upload = (): Promise<Uploaded> =>
          this.#upload(index, convert?.(kept) ?? kept, scope, { size: content.size, signal });
        uploaded.push(sent && isSame(sent, content) ? sent : await upload());
      }
      // Files may have come while the step ran. One that is in the way is refused before any of ours appears.
      await this.replaceable(scope);
      const surplus = (await this.replaceable(scope, files.length)).map(({ version }) => version);
      // A successor that has already cleaned up will not come back for these. A later one will find them.
      await checkOwnership(scope);
      return { ...this.sealed(uploaded, scope), place, epoch, surplus };
    } catch (error) {
      await settled(this.#discardBefore(epoch + 1, scope));
      throw error;
    }
  }

  /** It starts once the output is on record as `begun`. */
  #uploadEarly(inherited: Segmented, begun: Promise<void>, scope: StepScope): EarlyUpload<Uploaded> {
    const file = { place: this.place, stepKey: scope.step.key, index: 0 };
    return new EarlyUpload({
      start: inherited.size,
      earlier: keptBlocks(file, inherited, scope),
      read: (start, end) => stagedOutputsOf(scope).read({ ...file, epoch: scope.step.epoch }, start, end),
      upload: (blocks, signal) =>
        begun.then(() => this.#upload(0, blocks, scope, { size: inherited.size || undefined, signal })),
    });
  }

  async #upload(
    index: number,
    blocks: AsyncIterable<Uint8Array>,
    scope: StepScope,
    options: Pick<StageOptions, "size" | "signal">,
  ): Promise<Uploaded> {
    let sent = NO_CONTENT;
    async function* counted(): AsyncGenerator<Uint8Array> {
      for await (const block of fenced(blocks, scope)) {
        sent = extend(sent, block);
        yield block;
      }
    }
    const stager = { owner: ownerOf(this.place, scope.step.key), epoch: scope.step.epoch };
    const seal = await storeOf(this.path, scope).stage(this.pathOf(index), counted(), { ...options, ...stager });
    return { ...sent, seal };
  }

  #discardBefore(epoch: number, scope: StepScope): Promise<void> {
    return storeOf(this.path, scope).discard(this.path, { owner: ownerOf(this.place, scope.step.key), epoch });
  }
}
