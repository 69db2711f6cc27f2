import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useIsReadOnly } from "../api/info.ts";
import type { RegisteredJob } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { useStore } from "../browser/store.ts";
import { Button } from "../ui/button.tsx";
import { Field } from "../ui/field.tsx";
import { Icon } from "../ui/icon.tsx";
import { Empty, Notice } from "../ui/notice.tsx";
import { Refusal } from "../ui/refusal.tsx";
import { showError } from "../ui/toast.tsx";
import { BLANK, draftOf, isBlank, type Draft } from "./drafts.ts";
import { fieldsOf, isOpenEnded } from "./fields.ts";
import { launch, OTHERS } from "./launch.ts";
import { ParameterField } from "./parameter-field.tsx";
import "./launch-form.css";

/** A form made from the job's JSON Schema. */
export function LaunchForm({ job }: { readonly job: RegisteredJob }): VNode {
  const fields = fieldsOf(job);
  const draft = draftOf(job.name, job.hidden);
  const { entered, next, errors, refusal } = useStore(draft);
  const isReadOnly = useIsReadOnly();
  const form = useRef<HTMLFormElement>(null);

  const [refusals, setRefusals] = useState(0);
  useLayoutEffect(() => showFirstProblem(form.current), [refusals]);
  const [isBusy, start] = useTask(async () => {
    const unreadable = [...(form.current?.querySelectorAll("input") ?? [])].filter(({ validity }) => validity.badInput);
    const isLaunched = await launch(
      job.name,
      fields,
      draft,
      unreadable.map(({ name }) => name),
    );
    if (isLaunched)
      change({ entered: new Map([...draft.get().entered].filter(([name]) => !job.hidden.includes(name))) });
    else setRefusals((count) => count + 1);
  }, showError);

  // A refusal was of other values, so it goes with any change. An error goes with a change to its own field.
  const change = (changes: Partial<Draft>): void => draft.set({ ...draft.get(), refusal: undefined, ...changes });
  const enter = (name: string, texts: readonly string[]): void =>
    change({
      entered: new Map(draft.get().entered).set(name, texts),
      errors: new Map([...draft.get().errors].filter(([other]) => other !== name)),
    });
  const submit = (event: Event): void => {
    event.preventDefault();
    start();
  };

  const isEmpty = isBlank(draft.get());
  if (isReadOnly && isEmpty) return <Empty icon="eye" title="This server is read-only, and launches nothing" />;
  return (
    <form ref={form} noValidate onSubmit={submit}>
      <div class="card-body stack">
        {fields.map((field) => (
          <ParameterField
            key={field.name}
            field={field}
            texts={entered.get(field.name) ?? [""]}
            error={errors.get(field.name)}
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
            error={errors.get(OTHERS)}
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
            onChange={(event) => change({ next: event.currentTarget.checked })}
          />
          <span>
            Run the next instance
            <span class="faint">Numbers the run, so that the same parameters can run again.</span>
          </span>
        </label>
        {(refusal ?? isReadOnly) && (
          <div class="form-refusal" tabIndex={-1}>
            {refusal ? <Refusal error={refusal} /> : <Notice tone="warn">This server is read-only.</Notice>}
          </div>
        )}
      </div>
      <div class="card-footer">
        {!isEmpty && (
          <Button kind="quiet" onClick={() => draft.set(BLANK)}>
            Clear
          </Button>
        )}
        <Button kind="primary" icon="play" busy={isBusy} submits>
          Launch
        </Button>
      </div>
    </form>
  );
}

/** Gives the focus to the refusal, or else to the first field with an error. In mid-screen no bar covers it. */
function showFirstProblem(form: HTMLFormElement | null): void {
  const problem =
    form?.querySelector<HTMLElement>(".form-refusal") ?? form?.querySelector<HTMLElement>("[aria-invalid=true]");
  problem?.focus({ preventScroll: true });
  problem?.scrollIntoView({ block: "center" });
}
