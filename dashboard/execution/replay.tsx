import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post, type RequestError } from "../api/client.ts";
import type { Launched, Reject, ReplayRequest } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { ExecutionLink } from "../executions/links.tsx";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Field } from "../ui/field.tsx";
import { Notice } from "../ui/notice.tsx";
import { Refusal } from "../ui/refusal.tsx";
import { Badge } from "../ui/status.tsx";

const LOOKS = {
  waiting: { label: "Being replayed", tone: "busy", icon: "waiting" },
  resolved: { label: "Resolved", tone: "good", icon: "done" },
  failed: { label: "Rejected again", tone: "bad", icon: "failed" },
} as const;

/** What the last replay made of a reject. It stands below the record, which stays as it was. */
export function ReplayOutcome({ replay }: { readonly replay: NonNullable<Reject["replay"]> }): VNode {
  const { label, tone, icon } = LOOKS[replay.state];
  return (
    <>
      <p>
        <Badge tone={tone} icon={icon}>
          {label}
        </Badge>{" "}
        {replay.executionId !== null && <ExecutionLink id={replay.executionId} />}{" "}
        <span class="faint">{replay.corrected === null ? "as it was" : "as corrected:"}</span>
      </p>
      {replay.corrected !== null && <pre>{replay.corrected}</pre>}
      {replay.error !== null && (
        <p class="toned" data-tone="bad">
          {replay.error}
        </p>
      )}
    </>
  );
}

interface ReplayProps {
  readonly executionId: number;
  /** Without one, it replays all that are open, or all those of `step`. */
  readonly reject?: Reject;
  readonly step?: string;
}

export function ReplayButton(props: ReplayProps): VNode {
  const [isAsking, setAsking] = useState(false);
  const { reject } = props;
  const label =
    reject && `Correct and replay the reject ${reject.line === null ? reject.id : `of line ${reject.line}`}`;
  return (
    <>
      <Button icon="restart" {...(label && { label })} onClick={() => setAsking(true)}>
        {reject ? "Correct" : "Replay all open"}
      </Button>
      {isAsking && <ReplayDialog {...props} close={() => setAsking(false)} />}
    </>
  );
}

function ReplayDialog({ executionId, reject, step, close }: ReplayProps & { readonly close: () => void }): VNode {
  const shown = reject?.replay?.corrected ?? reject?.raw ?? reject?.item ?? "";
  const [typed, setTyped] = useState<string>();
  const [refusal, setRefusal] = useState<RequestError>();
  const alone = refusal?.details?.code === "LATER_STEPS";
  // A text area gives each line end as a line feed.
  const text = shown.includes("\r\n") ? typed?.replaceAll("\n", "\r\n") : typed;
  const chosen = reject ? { rejects: [{ id: reject.id, ...(text !== undefined && { text }) }] } : step ? { step } : {};
  const [isBusy, replay] = useTask(
    () => post<Launched>(`executions/${executionId}/replay`, { ...chosen, alone } satisfies ReplayRequest).then(close),
    setRefusal,
  );
  const buttons = (
    <>
      <Button onClick={close}>Cancel</Button>
      <Button kind="primary" busy={isBusy} onClick={replay}>
        {alone ? "Replay anyway" : "Replay"}
      </Button>
    </>
  );
  return (
    <Dialog title={reject ? "Correct and replay" : "Replay all open rejects?"} buttons={buttons} onClose={close}>
      {reject ? (
        <Field
          label="Record"
          help={`It goes through step ${reject.step} again, and is posted once.${shown.includes("***") ? " Leave a *** as it is to keep the value that it masks." : ""}`}
        >
          {(attributes) => (
            <textarea
              class="input mono"
              rows={5}
              spellcheck={false}
              value={typed ?? shown}
              onInput={(event) => setTyped(event.currentTarget.value)}
              {...attributes}
            />
          )}
        </Field>
      ) : (
        <p>
          Each open reject{step ? ` of step ${step}` : ""} goes through its step again, as it is or as it was last
          corrected, and is posted once. One that fails again stays open.
        </p>
      )}
      {refusal &&
        (alone ? (
          <Notice tone="warn" urgent>
            {refusal.message.replace(" To replay anyway, use --alone.", "")}
          </Notice>
        ) : (
          <Refusal error={refusal} />
        ))}
    </Dialog>
  );
}
