import type { DryRunReport, DryRunStep, RowChange } from "../../domain/dry-run.ts";
import { describeStatus } from "./execution-view.ts";
import { excerpt, formatCount, table, toJson } from "./format.ts";

const MOST_REJECTS_SHOWN = 10;

export function dryRunLines({ job, status, exitCode, limit, steps, files }: DryRunReport): string[] {
  const nameOf = (step: DryRunStep): string => (step.job === job ? step.name : `${step.job}/${step.name}`);
  const counts = steps.map((step) => ({
    Step: (step.partition ? "  " : "") + nameOf(step),
    Status: describeStatus({ status: step.status, exitStatus: { code: step.exitCode } }),
    Read: { figure: formatCount(step.read) },
    Written: { figure: formatCount(step.written) },
    Filtered: { figure: formatCount(step.filtered) },
    Skipped: { figure: formatCount(skipsOf(step)) },
  }));
  const changes = files.map(({ action, path, size }) => `${action.padEnd(6)}  ${path} (${formatCount(size)} bytes)`);
  const limited = limit === null ? "" : ` Each step read at most ${formatCount(limit)} records.`;
  return [
    ...(steps.length > 0 ? ["", ...table(counts)] : []),
    ...steps.flatMap((step) => section(`Step "${nameOf(step)}":`, stepLines(step))),
    ...section("Files:", changes),
    "",
    `Dry run of job "${job}": ${describeStatus({ status, exitStatus: { code: exitCode } })}.${limited} Nothing was changed.`,
  ];
}

function section(heading: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ["", heading, ...lines.map((line) => `  ${excerpt(line)}`)] : [];
}

function skipsOf({ skipped }: DryRunStep): number {
  return skipped.read + skipped.process + skipped.write;
}

function stepLines(step: DryRunStep): string[] {
  const rejects = step.rejects.slice(0, MOST_REJECTS_SHOWN);
  const unlisted = rejects.length > 0 ? skipsOf(step) - rejects.length : 0;
  return [
    ...(step.note === null ? [] : [step.note]),
    ...step.samples.flatMap(({ read, written }) => [`read    ${toJson(read)}`, `write   ${toJson(written)}`]),
    ...step.rows.map(changeLine),
    ...rejects.map(({ source, line, error }) => {
      const place = [source, line].filter((part) => part !== null).join(":");
      return `reject  ${place === "" || error.includes(place) ? "" : `${place}: `}${error}`;
    }),
    ...(unlisted > 0 ? [`${formatCount(unlisted)} more rejects are not listed.`] : []),
  ];
}

function changeLine({ table: name, before, after }: RowChange): string {
  const values = Object.entries(after ?? before ?? {}).map(([column, value]) => {
    const [old, now] = [before && toJson(before[column]), toJson(value)];
    return `${column} = ${old === null || old === now ? now : `${old} -> ${now}`}`;
  });
  return `${before ? (after ? "update" : "delete") : "insert"}  ${name}: ${values.join(", ")}`;
}
