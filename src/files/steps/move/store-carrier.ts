import type { WriteScope } from "../../../domain/scope.ts";
import { ownerOf, stagedOutputsOf } from "../../../domain/staged-outputs.ts";
import { closeAfter } from "../../../runtime/awaitable.ts";
import { blocksIn, digestFor } from "../../../stores/digest.ts";
import type { FileEntry, HoldingFolder, Seal, StageOptions, Stager } from "../../../stores/file-store.ts";
import { digestOfFile, inputAt, isSameServer, withCredentials } from "../../../stores/inputs.ts";
import { statOf } from "../../../stores/local-disk.ts";
import { cannotMove, stillWritten, targetDiffers } from "../../../stores/move-errors.ts";
import { beside, isRemote, placeOf, shown } from "../../../stores/paths.ts";
import { checkWritable, storeOf } from "../../../stores/store-of.ts";
import { checkOwnership, fenced } from "../../output/fence.ts";
import type { Carrier, Left, Move } from "./carrier.ts";
import { finishTaking, takeOriginal, type Original } from "./take-original.ts";

/** What is left to do for one file once that is committed. */
export interface Handover extends Omit<Original, "path"> {
  /** The original's, if that is known and its version is weak. */
  readonly digest?: string;
  readonly to: string;
  /** The epoch that made the receipt. */
  readonly epoch: number;
  /** A staged copy to publish, a rename on the server, or nothing, since `to` had the same content already. */
  readonly by: Seal | "rename" | "nothing";
}

/**
 * Moves to, from or between servers. Nothing shows until the commit: a copy is only staged, and a rename only noted.
 * After it the copy is published and the original removed, or the file renamed. Each of those takes effect once, however
 * often and by whomever it is repeated.
 */
export function storeCarrier(
  paths: { readonly from: string; readonly to: string },
  scope: WriteScope,
): Carrier<Handover> {
  for (const path of [paths.from, paths.to]) checkWritable(path, scope);
  const [source, target] = [storeOf(paths.from, scope), storeOf(paths.to, scope)];
  const isOneServer = source === target && isSameServer(paths.from, paths.to);
  const isDownloaded = !isOneServer || !(target.stageCopy ?? source.move);
  const { step, signal } = scope;
  const outputs = stagedOutputsOf(scope);
  /** For each folder in which this step may have staged something, a path that stands for all its files. */
  const folders = new Set<string>();
  /** The places of the folders in which this call may have made a holding folder. */
  const holding = new Set<string>();
  let hasStaged = false;

  function stagerFor(to: string): Stager {
    return { owner: ownerOf(placeOf(beside(to, "*")), step.key), epoch: step.epoch };
  }

  /** The folder goes on record first, so that whoever abandons the instance can remove the copy. */
  async function staging(to: string, size: number): Promise<StageOptions> {
    if (!hasStaged) await outputs.begin(placeOf(beside(to, "*")), scope.tx);
    hasStaged = true;
    return { ...stagerFor(to), size, signal };
  }

  /** Never past its own epoch: a process that wakes after a takeover would take a committed copy from its successor. */
  async function discard(): Promise<void> {
    for (const folder of folders)
      await storeOf(folder, scope).discard(folder, { ...stagerFor(folder), epoch: step.epoch + 1 });
  }

  /** One download gives both the staged copy and the digest. */
  async function upload(original: FileEntry, to: string): Promise<{ seal: Seal; digest: string }> {
    return closeAfter(await source.open(original.path), async (file) => {
      const digest = digestFor(original.path);
      async function* blocks(): AsyncGenerator<Buffer> {
        for await (const block of fenced(blocksIn(file), scope)) {
          digest.update(block);
          yield block;
        }
      }
      if (file.version !== original.version) throw stillWritten(original.path);
      const seal = await target.stage(to, blocks(), await staging(to, file.size));
      if (seal.size !== file.size || (await file.currentVersion()) !== file.version) throw stillWritten(original.path);
      return { seal, digest: digest.value };
    });
  }

  /** Accepts a file that is already at `to` if it has the same content, and will still be there once the original is removed. */
  async function checkSame(original: FileEntry, found: FileEntry, digest: () => Promise<string>): Promise<void> {
    const { path: from, size } = original;
    if (placeOf(from) === placeOf(found.path)) throw cannotMove(from, `${shown(found.path)} is the same file.`);
    const isSame =
      found.size === size && (await digest()) === (await digestOfFile(found.path, scope, size, digestFor(from)));
    if (!isSame) throw targetDiffers(from, found.path);
    // Links, mounts and a host's other names give one file two paths. Two keys of one bucket are never that.
    const mayBeOneFile = !isOneServer || original.isWeak;
    if (!mayBeOneFile || Math.floor(found.modified / 1000) !== Math.floor(original.modified / 1000)) return;
    const reason = `${shown(found.path)} has the same content and time, so it may be the same file under another name.`;
    throw cannotMove(from, `${reason} If it is a copy, remove one of the two and run the job again.`);
  }

  async function isAsJudged(found: FileEntry, { version, size, modified, digest, epoch }: Handover): Promise<boolean> {
    if (found.version !== version || found.modified !== modified) return false;
    // An earlier process may have removed the original, and the next delivery have the same size and time.
    return !digest || epoch === step.epoch || digest === (await digestOfFile(found.path, scope, size));
  }

  /** The holding folders of `from` in each epoch from `first` on. This epoch's is the last. */
  async function holdingFolders(from: string, first: number): Promise<HoldingFolder[]> {
    const found: HoldingFolder[] = [];
    for (let epoch = first; source.holdingFolder && epoch <= step.epoch; epoch++)
      found.push(await source.holdingFolder(from, { ...stagerFor(from), epoch }));
    const place = placeOf(beside(from, "*"));
    if (found.length > 0 && !holding.has(place)) await outputs.begin(place, scope.tx);
    if (found.length > 0) holding.add(place);
    return found;
  }

  async function handOver(from: string, handover: Handover): Promise<Left | undefined> {
    const { to: place, epoch, by } = handover;
    const [to, original] = [withCredentials(place, [paths.to]), { ...handover, path: from }];
    const outcome = typeof by === "object" ? await storeOf(to, scope).publish(to, by) : "published";
    const taking = { store: source, original, to: by === "rename" ? to : undefined };
    const held = await holdingFolders(from, epoch);
    await finishTaking(taking, held);
    const found = await source.stat(from);
    if (!found) return undefined;
    if (!(await isAsJudged(found, handover))) return "changed";
    // Only an earlier process can have published it already.
    if (outcome === "lost" || (outcome === "collected" && epoch === step.epoch)) return "not delivered";
    if (outcome === "collected") scope.log.warn(`${place} was delivered by an earlier run, and has been collected.`);
    signal.throwIfAborted();
    return (await takeOriginal(taking, held.at(-1), () => checkOwnership(scope))) ? undefined : "changed";
  }

  return {
    filesPerCommit: 100,
    isDirectory: async (path) => !isRemote(path) && ((await statOf(path))?.isDirectory() ?? false),

    async find(from, to): Promise<Move<Handover> | undefined> {
      // What an earlier attempt has staged and not committed goes before anything is staged anew.
      const folder = beside(to, "*");
      if (!folders.has(folder)) {
        folders.add(folder);
        await discard();
      }
      const original = await source.stat(from);
      if (!original) return undefined;
      const found = await target.stat(to);
      let copy: ReturnType<typeof upload> | undefined;
      let digest: Promise<string> | undefined;
      const copied = (): ReturnType<typeof upload> => (copy ??= upload(original, to));
      const file = inputAt(original, () =>
        found || !isDownloaded
          ? (digest ??= digestOfFile(from, scope, original.size))
          : copied().then((each) => each.digest),
      );
      const carry = async (): Promise<Handover["by"]> => {
        if (found) return checkSame(original, found, file.digest).then(() => "nothing");
        if (isDownloaded) return (await copied()).seal;
        return target.stageCopy ? target.stageCopy(original, to, await staging(to, original.size)) : "rename";
      };
      const place = async (): Promise<Handover> => {
        const { version, size, modified, isWeak } = original;
        const handover = { version, size, modified, to: shown(to), epoch: step.epoch, by: await carry() };
        return isWeak && (copy ?? digest) ? { ...handover, digest: await file.digest() } : handover;
      };
      return { from, to, file, place };
    },

    async place(moves) {
      const handovers: Handover[] = [];
      for (const move of moves) {
        signal.throwIfAborted();
        handovers.push(await move.place());
      }
      // A successor that has already cleaned up will not come back for these. A later one will find them.
      if (hasStaged) await checkOwnership(scope);
      return handovers;
    },

    discard,

    async finish(placed) {
      const left = new Map<string, Left>();
      for (const [from, handover] of placed) {
        const why = await handOver(from, handover);
        if (why) left.set(from, why);
      }
      for (const [, { to }] of placed) folders.add(beside(withCredentials(to, [paths.to]), "*"));
      await discard();
      for (const place of holding) await outputs.remove(place, step.key);
      return left;
    },

    async end() {
      if (hasStaged) await discard();
      for (const folder of folders) await outputs.remove(placeOf(folder), step.key);
    },
  };
}
