import type { ComponentChildren, VNode } from "preact";
import "./table.css";

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** A `fill` column takes the spare width and cuts its text short. A `tools` column shows no title. */
  readonly kind?: "number" | "chart" | "fill" | "prose" | "tools";
  /** On a phone a row is a block, in which a cell is a part of the heading, is left out, or stands under its title. */
  readonly phone?: "heading" | "hidden" | "line" | "titled line";
}

interface TableProps<Row> {
  readonly label: string;
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  /** What tells a row from the others, so that focus and selection stay on it when rows come and go. */
  readonly keyOf: (row: Row) => string | number;
  readonly isCurrent?: (row: Row) => boolean;
}

export function Table<Row>({ label, columns, rows, keyOf, isCurrent }: TableProps<Row>): VNode {
  return (
    <div class="table-frame" tabIndex={0} role="group" aria-label={label}>
      <table class="table" aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th scope="col" data-kind={kind}>
                {kind === "tools" ? <span class="unseen">{title}</span> : title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)} aria-current={isCurrent?.(row) || undefined} onClick={followRowLink}>
              {columns.map(({ title, kind, phone, cell }) => (
                <td data-kind={kind} data-phone={phone} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** A click anywhere in a row follows its `row-link`, unless it was on a control or ended a selection. */
function followRowLink({ target, currentTarget }: MouseEvent): void {
  if (!(target instanceof Element && currentTarget instanceof Element)) return;
  if (target.closest("a, button, summary") || getSelection()?.isCollapsed === false) return;
  currentTarget.querySelector<HTMLElement>(".row-link")?.click();
}

/** Stands in a cell that has no value. */
export function Nothing(): VNode {
  return <span class="faint">–</span>;
}
