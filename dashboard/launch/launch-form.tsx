import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { RegisteredJob } from "../api/types.ts";
import { Button } from "../ui/button.tsx";
import { Field } from "../ui/field.tsx";
import { Icon } from "../ui/icon.tsx";
import { Refusal } from "../ui/refusal.tsx";
import { fieldsOf, isOpenEnded } from "./fields.ts";
import { ParameterField } from "./parameter-field.tsx";
import { OTHERS, useLaunch } from "./use-launch.ts";
import "./launch-form.css";

/** A form made from the job's JSON Schema. */
export function LaunchForm({ job }: { readonly job: RegisteredJob }): VNode {
  const fields = fieldsOf(job);
  const form = useRef<HTMLFormElement>(null);
  const [entered, setEntered] = useState<ReadonlyMap<string, readonly string[]>>(new Map());
  const [submitted, setSubmitted] = useState(entered);
  const [next, setNext] = useState(false);
  const { problems, isBusy, launch } = useLaunch({ job: job.name, fields, entered, next });
  useEffect(() => form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [problems]);

  const enter = (name: string, texts: readonly string[]): void =>
    setEntered((before) => new Map(before).set(name, texts));
  // An error goes as soon as its field is changed.
  const errorOf = (name: string): string | undefined =>
    entered.get(name) === submitted.get(name) ? problems.byField.get(name) : undefined;
  const submit = (event: Event): void => {
    event.preventDefault();
    setSubmitted(entered);
    launch();
  };

  return (
    <form ref={form} onSubmit={submit}>
      <div class="card-body stack">
        {fields.map((field) => (
          <ParameterField
            key={field.name}
            field={field}
            texts={entered.get(field.name) ?? [""]}
            error={errorOf(field.name)}
            onChange={(texts) => enter(field.name, texts)}
          />
        ))}
        {job.secrets.map(({ name, variable }) => (
          <Field key={name} label={name} remark="secret" help="The server reads it from this environment variable.">
            {(attributes) => (
              <span class="adorned">
                <Icon name="lock" />
                <input class="input mono" readOnly value={variable} {...attributes} />
              </span>
            )}
          </Field>
        ))}
        {isOpenEnded(job) && (
          <Field
            label={fields.length > 0 ? "Other parameters" : "Parameters"}
            remark="optional"
            help="One name=value on each line."
            error={errorOf(OTHERS)}
          >
            {(attributes) => (
              <textarea
                class="input mono"
                rows={3}
                spellcheck={false}
                value={entered.get(OTHERS)?.[0] ?? ""}
                onInput={(event) => enter(OTHERS, [event.currentTarget.value])}
                {...attributes}
              />
            )}
          </Field>
        )}
        <label class="switch">
          <input
            type="checkbox"
            role="switch"
            checked={next}
            onChange={(event) => setNext(event.currentTarget.checked)}
          />
          <span>
            Run the next instance
            <span class="faint">Numbers the run, so that the same parameters can run again.</span>
          </span>
        </label>
        {problems.refusal && <Refusal error={problems.refusal} />}
      </div>
      <div class="card-footer">
        <Button kind="primary" icon="play" busy={isBusy} submits>
          Launch
        </Button>
      </div>
    </form>
  );
}
