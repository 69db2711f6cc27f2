import type { VNode } from "preact";
import type { Counts, Step } from "../api/types.ts";
import { DURATION, OUTCOME } from "../executions/run-columns.tsx";
import { count } from "../format/numbers.ts";
import { Table, type Column } from "../ui/table.tsx";

export function skipsOf({ skipped }: Pick<Counts, "skipped">): number {
  return skipped.read + skipped.process + skipped.write;
}

const COUNTED: Readonly<Record<string, (counts: Counts) => number>> = {
  Read: ({ read }) => read,
  Written: ({ written }) => written,
  Filtered: ({ filtered }) => filtered,
  Rejected: skipsOf,
  Commits: ({ commits }) => commits,
  Rollbacks: ({ rollbacks }) => rollbacks,
};

/** A column for each count. A zero is faint, so that the eye finds the others. */
export function countColumns<Row>(countsOf: (row: Row) => Counts): Column<Row>[] {
  return Object.entries(COUNTED).map(([title, pick]) => ({
    title,
    kind: "number",
    cell(row) {
      const value = pick(countsOf(row));
      return <span class={value === 0 ? "faint" : undefined}>{count(value)}</span>;
    },
  }));
}

const COLUMNS: readonly Column<Step>[] = [
  {
    title: "Step",
    phone: "heading",
    cell: ({ name }) => (
      <span class="name" title={name}>
        {name}
      </span>
    ),
  },
  OUTCOME,
  ...countColumns((step: Step) => step.counts),
  { ...DURATION, phone: "hidden" },
];

export function StepsTable({ steps }: { readonly steps: readonly Step[] }): VNode {
  return <Table label="Steps and their counts" columns={COLUMNS} rows={steps} keyOf={({ id }) => id} />;
}
