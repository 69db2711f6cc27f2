import type { StepScope } from "../../domain/scope.ts";
import { stagedOutputsOf, type StagedOutputs } from "../../domain/staged-outputs.ts";
import type { Transaction } from "../../domain/transaction.ts";
import { checkedBlocks, segmentsOf, sharedPath, stagingDamaged, type Segmented, type Staging } from "./staging.ts";

/** The outputs that each step has open. Two writers of one would mix their segments. */
const writing = new WeakMap<StagedOutputs, Set<string>>();

/** Keeps an output's chunks in the repository. `seal` does what is to become of them. */
export function repositoryStaging<Sealed>(
  place: string,
  scope: StepScope,
  seal: Staging<Sealed>["seal"],
): Staging<Sealed> {
  const { key: stepKey, epoch } = scope.step;
  const outputs = stagedOutputsOf(scope);
  const [open, name] = [writing.get(outputs) ?? new Set<string>(), `${epoch} ${place}`];
  if (open.has(name)) throw sharedPath(place);
  writing.set(outputs, open.add(name));
  return {
    async takeOver(files, signal) {
      for (const [index, file] of files.entries()) {
        for await (const _ of keptBlocks({ place, stepKey, index }, file, scope)) signal.throwIfAborted();
      }
    },
    keep: (pieces, { tx }) =>
      outputs.add(
        pieces.flatMap(({ index, offset, bytes }) =>
          bytes.length > 0 ? [{ place, stepKey, epoch, index, offset, bytes }] : [],
        ),
        tx,
      ),
    seal,
    close: async () => void open.delete(name),
  };
}

/** The bytes of a file that is kept in the repository, checked. Those of `tail` end it, and have not been kept. */
export function keptBlocks(
  file: { readonly place: string; readonly stepKey: string; readonly index: number },
  content: Segmented,
  scope: StepScope,
  { tail = Buffer.alloc(0), tx }: { readonly tail?: Buffer; readonly tx?: Transaction } = {},
): AsyncIterable<Buffer> {
  async function* read(epoch: number, start: number, end: number): AsyncGenerator<Buffer> {
    yield* stagedOutputsOf(scope).read({ ...file, epoch }, start, Math.min(end, content.size - tail.length), tx);
    if (end === content.size && tail.length > 0) yield tail;
  }
  const damaged = (): Error =>
    stagingDamaged(file.place, "the repository's copy", "with the repository that it began in");
  return checkedBlocks(segmentsOf(content), read, damaged);
}
