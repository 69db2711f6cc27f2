import type { VNode } from "preact";
import type { DryRun, DryRunStep, Json } from "../api/types.ts";
import { FailureCard } from "../execution/failure.tsx";
import { skipsOf } from "../execution/steps-table.tsx";
import { count, counted } from "../format/numbers.ts";
import { Button } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Notice } from "../ui/notice.tsx";
import { StatusBadge } from "../ui/status.tsx";
import { Nothing, Table, type Column } from "../ui/table.tsx";
import "./dry-run-report.css";

interface ReportProps {
  readonly report: DryRun;
  readonly onClose: () => void;
}

/** What a job would do: its counts, and then each step's records and the files. */
export function DryRunReport({ report, onClose }: ReportProps): VNode {
  const { job, status, limit, steps, files, failures } = report;
  const nameOf = (step: DryRunStep): string => (step.job === job ? step.name : `${step.job}/${step.name}`);
  const columns: Column<DryRunStep>[] = [
    { title: "Step", phone: "heading", cell: (step) => <span class="name">{nameOf(step)}</span> },
    { title: "Status", phone: "heading", cell: (step) => <StatusBadge status={step.status} /> },
    ...Object.entries(COUNTED).map(([title, pick]): Column<DryRunStep> => ({
      title,
      kind: "number",
      cell: (step) => count(pick(step)),
    })),
  ];
  return (
    <div class="stack dry-run">
      <Card title="Dry run" note={<StatusBadge status={status} />} tools={<Button onClick={onClose}>Close</Button>}>
        <div class="card-body" role="status">
          <Notice tone="neutral">
            Nothing was changed.{limit !== null && ` Each step read at most ${counted(limit, "record")}.`}
          </Notice>
        </div>
        <List label="Steps and their counts" columns={columns} rows={steps} />
      </Card>
      {failures.map((failure) => (
        <FailureCard failure={failure} />
      ))}
      {steps.filter(hasDetails).map((step) => (
        <StepCard name={nameOf(step)} step={step} />
      ))}
      {files.length > 0 && (
        <Card title="Files">
          <List label="Files that would change" columns={FILES} rows={files} />
        </Card>
      )}
    </div>
  );
}

const COUNTED: Readonly<Record<string, (step: DryRunStep) => number>> = {
  Read: ({ read }) => read,
  Written: ({ written }) => written,
  Filtered: ({ filtered }) => filtered,
  Rejected: skipsOf,
};

function hasDetails({ note, samples, rows, rejects }: DryRunStep): boolean {
  return note !== null || samples.length + rows.length + rejects.length > 0;
}

function StepCard({ name, step }: { readonly name: string; readonly step: DryRunStep }): VNode {
  const { note, samples, rows, rejects } = step;
  const isCut = rejects.length < skipsOf(step);
  return (
    <Card title={`Step ${name}`} note={note ?? (isCut && `The first ${count(rejects.length)} rejects`)}>
      <List label={`Sample records of ${name}`} columns={SAMPLES} rows={samples} />
      <List label={`Sample rows of ${name}`} columns={ROWS} rows={rows} />
      <List label={`Rejects of ${name}`} columns={REJECTS} rows={rejects} />
    </Card>
  );
}

/** A table that never changes, and is left out if it has no rows. */
function List<Row>(props: { label: string; columns: readonly Column<Row>[]; rows: readonly Row[] }): VNode | null {
  return props.rows.length > 0 ? <Table {...props} keyOf={(row) => props.rows.indexOf(row)} /> : null;
}

function text(title: string): Pick<Column<unknown>, "title" | "kind" | "phone"> {
  return { title, kind: "prose", phone: "line" };
}

const asCode = (value: Json | undefined): VNode => <code>{JSON.stringify(value)}</code>;

const LINE: Column<{ readonly source: string | null; readonly line: number | null }> = {
  title: "Line",
  kind: "number",
  cell: ({ source, line }) => (line === null ? <Nothing /> : <span title={source ?? ""}>{line}</span>),
};

const SAMPLES: readonly Column<DryRunStep["samples"][number]>[] = [
  LINE,
  { ...text("As read"), phone: "titled line", cell: ({ read }) => asCode(read) },
  { ...text("As it would be written"), phone: "titled line", cell: ({ written }) => asCode(written) },
];

const ROWS: readonly Column<DryRunStep["rows"][number]>[] = [
  {
    title: "Change",
    phone: "heading",
    cell: ({ before, after }) => (before ? (after ? "Update" : "Delete") : "Insert"),
  },
  { title: "Table", phone: "heading", cell: ({ table }) => table },
  {
    ...text("Values"),
    cell: ({ before, after }) =>
      Object.entries(after ?? before ?? {}).map(([column, value]) => (
        <div>
          <span class="faint">{column}</span>{" "}
          {before && JSON.stringify(before[column]) !== JSON.stringify(value) ? (
            <>
              <del>{asCode(before[column])}</del> → <ins>{asCode(value)}</ins>
            </>
          ) : (
            asCode(value)
          )}
        </div>
      )),
  },
];

const REJECTS: readonly Column<DryRunStep["rejects"][number]>[] = [
  LINE,
  { ...text("Rejected because"), cell: ({ error }) => error },
  { ...text("Record"), cell: ({ raw, item }) => (raw === null ? asCode(item) : <code>{raw}</code>) },
];

const FILES: readonly Column<DryRun["files"][number]>[] = [
  { title: "Change", phone: "heading", cell: ({ action }) => (action === "write" ? "Write" : "Remove") },
  { ...text("Path"), cell: ({ path }) => <code>{path}</code> },
  { title: "Bytes", kind: "number", cell: ({ size }) => count(size) },
];
