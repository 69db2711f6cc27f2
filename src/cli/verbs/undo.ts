import { createInterface } from "node:readline/promises";
import { describeConflict, type UndoPreview } from "../../domain/undo.ts";
import { isUndone, previewUndo, refuseConflicts, startRedo, startUndo } from "../../operations/undo/undo.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { closeAfter, closeOnError } from "../../runtime/awaitable.ts";
import { commandLine } from "../display/command-line.ts";
import { formatCount, formatTime, printable, table } from "../display/format.ts";
import { EXIT, UsageError } from "../exit-codes.ts";
import { runInForeground, type ForegroundOptions } from "../foreground.ts";
import { print, printJson, report, reserveStandardOutput } from "../output.ts";
import { reopen } from "../reopen.ts";

export interface UndoVerbOptions extends ForegroundOptions {
  readonly yes?: boolean;
  readonly skipConflicts?: boolean;
}

/** Without `--yes` it asks at a terminal, and anywhere else only shows what it would do. */
export async function undo(id: number, file: string | undefined, options: UndoVerbOptions): Promise<number> {
  if (options.yes || canAsk(options)) return carryOut("undo", id, file, options);
  if (options.json) reserveStandardOutput();
  const { job, repository } = await reopen("undo", id, file, options);
  const preview = await closeAfter(storeOf(repository), (store) => previewUndo(store, job, id));
  await (options.json ? printJson(preview) : print(previewLines(preview)));
  const flags = preview.conflictCount > 0 && !options.skipConflicts ? ["--yes", "--skip-conflicts"] : ["--yes"];
  const how = preview.conflictCount > 0 ? "To undo all but the conflicts:" : "To undo it:";
  report(["", `Nothing has been changed. ${how}`, `  ${commandLine([...process.argv.slice(2), ...flags])}`]);
  return EXIT.completed;
}

export function redo(id: number, file: string | undefined, options: UndoVerbOptions): Promise<number> {
  return carryOut("redo", id, file, options);
}

function carryOut(
  verb: "undo" | "redo",
  id: number,
  file: string | undefined,
  options: UndoVerbOptions,
): Promise<number> {
  return runInForeground(options, async () => {
    const { job, repository } = await reopen(verb, id, file, options);
    const store = storeOf(repository);
    const { skipConflicts, condition } = options;
    await closeOnError(store, async () => {
      if (verb === "redo" && (await isUndone(store, id))) return;
      const preview = await previewUndo(store, job, id);
      report([...previewLines(preview), ""]);
      if (!skipConflicts) refuseConflicts(preview);
      if (!options.yes && canAsk(options)) await confirm();
    });
    const start = verb === "undo" ? startUndo : startRedo;
    return {
      job,
      repository,
      launch: (launcher) => start(store, launcher, job, id, { skipConflicts, condition, isPreviewed: true }),
    };
  });
}

function canAsk({ json }: UndoVerbOptions): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !json;
}

async function confirm(): Promise<void> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal
    .question("Undo it? [y/N] ")
    .catch(() => "")
    .finally(() => terminal.close());
  if (!/^y(es)?$/i.test(answer.trim())) throw new UsageError("Nothing has been changed.");
}

const FILE_ACTIONS = { withdraw: "Withdraw", restore: "Restore the earlier", return: "Return" };

function previewLines(preview: UndoPreview): string[] {
  const { job, executionId, expires, tables, files, functions, stays, conflicts, conflictCount } = preview;
  const figure = (count: number): { figure: string } => ({ figure: formatCount(count) });
  const rows = tables.map((each) => ({
    Table: each.table,
    Delete: figure(each.deletes),
    Restore: figure(each.restores),
    Insert: figure(each.inserts),
  }));
  const more = conflictCount - conflicts.length;
  const state = expires ? `can be undone until ${formatTime(expires)}.` : "is partly undone. This is what is left.";
  const sections = [
    [`Execution ${executionId} of job "${job}" ${state}`],
    rows.length > 0 ? table(rows) : [],
    [
      ...files.map(({ path, action }) => `${FILE_ACTIONS[action]} ${path}`),
      ...functions.map((step) => `Call the undo function of step "${step}"`),
    ],
    stays.length > 0 ? ["This cannot come back:", ...stays.map((line) => `  ${line}`)] : [],
    conflictCount > 0
      ? [
          `Conflicts (${formatCount(conflictCount)}):`,
          ...conflicts.map((conflict) => `  ${describeConflict(conflict)}`),
          ...(more > 0 ? [`  And ${formatCount(more)} more.`] : []),
        ]
      : [],
  ];
  return sections
    .filter(({ length }) => length > 0)
    .flatMap((lines, at) => (at > 0 ? ["", ...lines] : lines))
    .map(printable);
}
