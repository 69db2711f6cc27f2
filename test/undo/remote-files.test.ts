import { iterableReader, step } from "batchwright";
import { linesWriter, moveStep } from "batchwright/files";
import { expect, test } from "vitest";
import { testPlace, type Kind } from "../files/inputs/remote.ts";
import { describeS3 } from "../support/file-servers.ts";
import { testUndo, undoable } from "./support.ts";

const CHANGES = ["stage", "publish", "discard", "move", "remove", "removeVersion"];

describeS3("an undo of remote files", () => {
  test.each<[Kind, Kind]>([
    ["sftp", "s3"],
    ["s3", "s3"],
    ["sftp", "sftp"],
  ])(
    "returns a file to %s from %s, and restores an output there, though each change is interrupted",
    async (from, to) => {
      const [{ launcher, undo }, source] = [await testUndo("sqlite"), await testPlace(from)];
      const target = to === from ? source : await testPlace(to);
      await source.put("a.csv", "delivered");
      await target.put("report.txt", "yesterday's");
      // Each kind of call on each path fails once after it has had its effect.
      const interrupted = new Set<string>();
      let isUndoing = false;
      const interrupting = (store) => {
        const calls = CHANGES.filter((name) => store[name]).map((name) => [
          name,
          async (...args) => {
            const [result, call] = [await store[name](...args), `${name} ${args[0].path ?? args[0]}`];
            if (!isUndoing || interrupted.has(call)) return result;
            interrupted.add(call);
            throw new Error("Interrupted.");
          },
        ]);
        return { ...store, ...Object.fromEntries(calls) };
      };
      const all = Object.entries({ ...source.stores, ...target.stores });
      const writing = (name: string) =>
        step(name)
          .read(iterableReader(() => ["new"]))
          .write(linesWriter(`${target.url}/${name}`, { overwrite: true }));
      const posting = undoable(
        [
          writing("report.txt"),
          writing("payments.txt"),
          moveStep("archive", { from: `${source.url}/a.csv`, to: `${target.url}/b.csv` }),
        ],
        { stores: Object.fromEntries(all.map(([prefix, store]) => [prefix, interrupting(store)])) },
      );
      const contents = async () => {
        const found = new Map<string, string>();
        for (const place of [source, target])
          for (const name of await place.names()) found.set(`${place.url}/${name}`, String(await place.get(name)));
        return found;
      };
      const before = await contents();
      const { id } = await launcher.run(posting);
      expect((await contents()).size).toBe(3);

      isUndoing = true;
      let outcome: unknown;
      do outcome = await undo(posting, id).then(({ status }) => status, String);
      while (String(outcome).includes("Interrupted"));
      expect(outcome).toBe("COMPLETED");
      expect(interrupted.size).toBeGreaterThan(3);
      expect(await contents()).toEqual(before);
    },
  );
});
