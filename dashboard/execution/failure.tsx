import type { ComponentChildren, VNode } from "preact";
import type { ErrorRecord, Failure, Phase } from "../api/types.ts";
import { Code } from "../ui/code.tsx";
import { Icon } from "../ui/icon.tsx";
import "./failure.css";

export const PHASE_WORDS: Readonly<Record<Phase, string>> = {
  read: "reading",
  process: "processing",
  write: "writing",
};

/** For example `orders.csv:12` or `orders.csv:1001–2000`. */
function placeOf({ source, line, lastLine }: Failure): string {
  return [source, line && `${line}${lastLine ? `–${lastLine}` : ""}`].filter(Boolean).join(":");
}

interface FailureProps {
  readonly failure: Failure;
  readonly children?: ComponentChildren;
}

/** Why it failed, where, and on which record. */
export function FailureView({ failure, brief, children }: FailureProps & { readonly brief?: boolean }): VNode {
  const { message, step, phase, raw, item, line, causes } = failure;
  const place = placeOf(failure);
  const root = causes.at(-1);
  return (
    <div class={brief ? "failure failure-brief" : "failure"}>
      <p class="failure-message">{message}</p>
      {root && !message.includes(root.message) && (
        <p class="failure-root">
          <span class="faint">Caused by</span> {root.message}
        </p>
      )}
      {(step !== null || place !== "") && (
        <p class="faint">
          {step !== null && (
            <>
              In step <strong>{step}</strong>
              {phase !== null && `, while ${PHASE_WORDS[phase]}`}
            </>
          )}
          {place !== "" && (
            <>
              {phase === null ? " at " : " "}
              <strong>{place}</strong>
            </>
          )}
        </p>
      )}
      {raw !== null && <Code what="record" text={raw} margin={line === null ? "Record" : `Line ${line}`} />}
      {item !== null && (raw === null || !brief) && <Code what="item" text={item} margin="Item" />}
      {children}
    </div>
  );
}

/** The failure in full, above the error and each of its causes, which open to show their stacks. */
export function FailureCard({ failure, children }: FailureProps): VNode {
  return (
    <div class="card failure-card" data-tone="bad">
      <div class="card-body">
        <Icon name="failed" />
        <FailureView failure={failure}>{children}</FailureView>
      </div>
      <ol class="causes" aria-label="The error and its causes">
        {[failure, ...failure.causes].map((error, index) => (
          <li>
            <Cause error={error} isCause={index > 0} />
          </li>
        ))}
      </ol>
    </div>
  );
}

function Cause({ error, isCause }: { readonly error: ErrorRecord; readonly isCause: boolean }): VNode {
  const { name, code, message, stack } = error;
  return (
    <details>
      <summary>
        <Icon name="right" />
        {isCause && <span class="faint">Caused by</span>}
        <strong>{name}</strong>
        {code !== null && <span class="chip mono">{code}</span>}
        <span class="truncate faint">{message}</span>
      </summary>
      <Code what="stack trace" text={stack ?? message} />
    </details>
  );
}
