import type { StepScope } from "../../../domain/scope.ts";
import { findStagedOutputs } from "../../../domain/staged-outputs.ts";
import { findFile } from "../../../stores/inputs.ts";
import { makeDirectory, statOf, syncDirectory } from "../../../stores/local-disk.ts";
import { findOriginal, linkOrCopy, removeOriginals, unlinkerOf } from "../../../stores/local-move.ts";
import { checkOwnership } from "../../output/fence.ts";
import { StagingArea } from "../../output/staging-area.ts";
import type { Carrier } from "./carrier.ts";

/** Moves between local paths, by a link where it can. A receipt is the original's identity, once it has its new name too. */
export function diskCarrier(scope: StepScope): Carrier<string> {
  const { step, signal } = scope;
  let area: StagingArea;
  return {
    filesPerCommit: 2000,
    isDirectory: async (path) => (await statOf(path))?.isDirectory() ?? false,

    async find(from, to) {
      const original = await findOriginal(from);
      if (!original) return undefined;
      const [file, unlink] = [await findFile(from, scope), await unlinkerOf(original, to)];
      const place = (): Promise<string> => linkOrCopy(original, to, area.path(step.epoch, 0), signal);
      return { from, to, file, changedAt: Number(original.stats.ctimeMs), unlink, place };
    },

    async place(moves, output) {
      area = new StagingArea(output, step.key);
      await makeDirectory(area.directory);
      await area.sweep(step.epoch + 1, []);
      const identities: string[] = [];
      for (const move of moves) identities.push(await move.place());
      await syncDirectory(area.directory);
      return identities;
    },

    async finish(placed) {
      const fence = async (): Promise<void> => findStagedOutputs(scope) && checkOwnership(scope);
      const changed = await removeOriginals(placed, { owner: step.key, epoch: step.epoch }, fence);
      return new Map(changed.map((from) => [from, "changed"]));
    },
  };
}
