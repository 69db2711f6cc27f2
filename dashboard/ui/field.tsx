import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import "./controls.css";
import "./field.css";

/** What ties a control to its label, its help and its error. */
export interface ControlAttributes {
  readonly id: string;
  readonly "aria-labelledby": string;
  readonly "aria-describedby": string;
  readonly "aria-invalid": boolean;
}

interface FieldProps {
  readonly label: string;
  /** A few words at the end of the label's line. */
  readonly remark?: string;
  readonly help?: string | undefined;
  readonly error?: string | undefined;
  readonly children: (attributes: ControlAttributes) => ComponentChildren;
}

export function Field({ label, remark, help, error, children }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field" data-tone="bad">
      <div class="field-label">
        <label id={`${id}-label`} for={id}>
          {label}
        </label>
        <span id={`${id}-remark`}>{remark}</span>
      </div>
      {children({
        id,
        "aria-labelledby": `${id}-label`,
        "aria-describedby": `${id}-notes ${id}-remark`,
        "aria-invalid": error !== undefined,
      })}
      <div id={`${id}-notes`} class="field-notes">
        {error !== undefined && <p class="toned">{error}</p>}
        {help && <p>{help}</p>}
      </div>
    </div>
  );
}
