import type { VNode } from "preact";
import type { NamedValue } from "../api/types.ts";
import { Card } from "../ui/card.tsx";
import { Empty } from "../ui/notice.tsx";
import { Table, type Column } from "../ui/table.tsx";
import type { TabProps } from "./tab.ts";

const COLUMNS: readonly Column<NamedValue>[] = [
  {
    title: "Name",
    phone: "heading",
    cell: ({ name }) => (
      <span class="name" title={name}>
        {name}
      </span>
    ),
  },
  { title: "Type", phone: "heading", cell: ({ type }) => <span class="faint">{type}</span> },
  { title: "Value", kind: "fill", phone: "line", cell: ({ text }) => <pre>{text}</pre> },
];

interface ValuesProps {
  readonly title: string;
  readonly note?: string;
  readonly values: readonly NamedValue[];
}

function Values({ title, note, values }: ValuesProps): VNode | null {
  if (values.length === 0) return null;
  return (
    <Card title={title} note={note}>
      <div class="values">
        <Table label={`Values: ${title}`} columns={COLUMNS} rows={values} keyOf={({ name }) => name} />
      </div>
    </Card>
  );
}

export function ParametersTab({ execution: { parameters } }: TabProps): VNode {
  return (
    <>
      <Values
        title="Identifying"
        note="With the job’s name, these make the instance"
        values={parameters.filter((each) => each.identifying)}
      />
      <Values
        title="Other parameters"
        note="These may differ between attempts"
        values={parameters.filter((each) => !each.identifying)}
      />
      {parameters.length === 0 && (
        <Card>
          <Empty icon="list" title="It was launched without parameters" />
        </Card>
      )}
    </>
  );
}

export function ContextTab({ execution: { context, steps } }: TabProps): VNode {
  return (
    <>
      <Values title="Job context" note="Handed from step to step" values={context} />
      {steps.map((step) => (
        <Values key={step.id} title={`Context of ${step.name}`} values={step.context} />
      ))}
      {context.length === 0 && steps.every((step) => step.context.length === 0) && (
        <Card>
          <Empty icon="layers" title="The contexts are empty">
            <p>
              What a step sets in <code>context</code> or <code>jobContext</code> appears here once it is committed.
            </p>
          </Empty>
        </Card>
      )}
    </>
  );
}
