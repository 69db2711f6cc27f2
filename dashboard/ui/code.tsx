import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button } from "./button.tsx";
import "./code.css";

interface CodeProps {
  readonly text: string;
  /** What it is, as in "Copy the record". */
  readonly what: string;
  /** Stands before it, as a line number does. */
  readonly margin?: string | undefined;
}

/** Text whose every character counts, with a button that copies it. */
export function Code({ text, what, margin }: CodeProps): VNode {
  return (
    <div class="code">
      {margin && <span class="code-margin">{margin}</span>}
      <pre>{text}</pre>
      {/* A page that came over plain HTTP from another host has no clipboard. */}
      {isSecureContext && <CopyButton text={text} label={`Copy the ${what}`} />}
    </div>
  );
}

function CopyButton({ text, label }: { readonly text: string; readonly label: string }): VNode {
  const [outcome, setOutcome] = useState<"check" | "close">();
  const copy = async (): Promise<void> => {
    setOutcome(
      await navigator.clipboard.writeText(text).then(
        () => "check" as const,
        () => "close" as const,
      ),
    );
    setTimeout(() => setOutcome(undefined), 1500);
  };
  return <Button kind="quiet" icon={outcome ?? "copy"} label={label} onClick={() => void copy()} />;
}
