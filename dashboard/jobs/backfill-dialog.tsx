import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post, type RequestError } from "../api/client.ts";
import type { BackfillRequest, Calendar } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { readPairs } from "../launch/pairs.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Field, type ControlAttributes } from "../ui/field.tsx";
import { Refusal } from "../ui/refusal.tsx";

interface BackfillProps extends Pick<Calendar, "parameters"> {
  readonly job: string;
  readonly parameter: string;
  readonly range: readonly [first: string, last: string];
  readonly close: () => void;
}

export function BackfillDialog({ job, parameter, parameters, range, close }: BackfillProps): VNode {
  const others = Object.entries(parameters).map(([name, text]) => `${name}=${text}`);
  const [form, setForm] = useState({ first: range[0], last: range[1], parallel: "1", others: others.join("\n") });
  const [refusal, setRefusal] = useState<RequestError>();
  const { pairs, problem } = readPairs(form.others);
  const request: BackfillRequest = {
    job,
    parameter,
    values: `${form.first}..${form.last}`,
    parameters: Object.fromEntries(pairs),
    parallel: Number(form.parallel),
  };
  const [isBusy, start] = useTask(() => post("backfills", request).then(close), setRefusal);
  const bound = (name: keyof typeof form, attributes: ControlAttributes): object => ({
    ...attributes,
    value: form[name],
    onInput: ({ currentTarget: { value } }: { currentTarget: { value: string } }) =>
      setForm((before) => ({ ...before, [name]: value })),
  });
  const buttons = (
    <>
      <Button onClick={close}>Cancel</Button>
      <Button
        kind="primary"
        busy={isBusy}
        disabled={!form.first || !form.last || problem !== undefined}
        onClick={start}
      >
        Start the backfill
      </Button>
    </>
  );
  return (
    <Dialog title={`Backfill ${job}`} buttons={buttons} onClose={close}>
      <p>The job runs for each of these days that is not complete, and goes on after a failure.</p>
      <div class="backfill-range">
        <Field label="First day">
          {(attributes) => <input class="input" type="date" {...bound("first", attributes)} />}
        </Field>
        <Field label="Last day">
          {(attributes) => <input class="input" type="date" {...bound("last", attributes)} />}
        </Field>
        <Field label="At once">
          {(attributes) => <input class="input" type="number" min={1} {...bound("parallel", attributes)} />}
        </Field>
      </div>
      <Field
        label="Other parameters"
        help={`One name=value on each line. {${parameter}} stands for the day.`}
        error={problem}
      >
        {(attributes) => <textarea class="input mono" rows={2} spellcheck={false} {...bound("others", attributes)} />}
      </Field>
      {refusal && <Refusal error={refusal} />}
    </Dialog>
  );
}
