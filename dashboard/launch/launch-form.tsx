import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { post } from "../api/client.ts";
import { useIsReadOnly } from "../api/info.ts";
import type { DryRun, LaunchRequest, RegisteredJob } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { address } from "../browser/route.ts";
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

interface LaunchFormProps {
  readonly job: RegisteredJob;
  /** Told of a dry run's report, and of none when the next begins. */
  readonly onDryRun: (report: DryRun | undefined) => void;
}

/** A form made from the job's JSON Schema. */
export function LaunchForm({ job, onDryRun }: LaunchFormProps): VNode {
  const fields = fieldsOf(job);
  const draft = draftOf(job.name, job.hidden);
  const { entered, next, errors, refusal } = useStore(draft);
  const isReadOnly = useIsReadOnly();
  const form = useRef<HTMLFormElement>(null);

  const [refusals, setRefusals] = useState(0);
  useLayoutEffect(() => showFirstProblem(form.current), [refusals]);
  const send = async (request?: (request: LaunchRequest) => Promise<unknown>): Promise<boolean> => {
    const unreadable = [...(form.current?.querySelectorAll("input") ?? [])].filter(({ validity }) => validity.badInput);
    const isSent = await launch(
      job.name,
      fields,
      draft,
      unreadable.map(({ name }) => name),
      request,
    );
    if (!isSent) setRefusals((count) => count + 1);
    return isSent;
  };
  const [isBusy, start] = useTask(async () => {
    // A dry run holds locks that the real one would wait for.
    trial.current?.abort();
    if (await send())
      change({ entered: new Map([...draft.get().entered].filter(([name]) => !job.hidden.includes(name))) });
  }, showError);

  const [limit, setLimit] = useState("");
  const trial = useRef<AbortController>(null);
  useEffect(() => () => trial.current?.abort(), []);
  const [isTrying, tryOut] = useTask(async () => {
    const { signal } = (trial.current = new AbortController());
    onDryRun(undefined);
    await send((request) =>
      post<DryRun>(address(["dry-runs"], { limit: limit.trim() }), request, signal).then(onDryRun, (error: unknown) => {
        if (!signal.aborted) throw error;
      }),
    );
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
        {job.dryRun && (
          <Field
            label="Limit of a dry run"
            remark="optional"
            help="Each step reads only so many records. A launch reads all."
          >
            {(attributes) => (
              <input
                class="input"
                inputMode="numeric"
                value={limit}
                onInput={(event) => setLimit(event.currentTarget.value)}
                onKeyDown={(event) => {
                  // The key would otherwise submit the form, and so start a real run.
                  if (event.key !== "Enter") return;
                  event.preventDefault();
                  tryOut();
                }}
                {...attributes}
              />
            )}
          </Field>
        )}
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
        {isTrying && <Button onClick={() => trial.current?.abort()}>Cancel</Button>}
        {job.dryRun && (
          <Button icon="eye" busy={isTrying} onClick={tryOut}>
            Dry run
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
