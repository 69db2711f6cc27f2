import type { VNode } from "preact";
import { Icon, type IconName } from "./icon.tsx";
import "./controls.css";

export interface Choice<Value extends string> {
  readonly value: Value;
  readonly label: string;
  /** Shown in place of the label. */
  readonly icon?: IconName;
}

interface ChooserProps<Value extends string> {
  readonly choices: readonly Choice<Value>[];
  readonly value: Value;
  readonly onChange: (value: Value) => void;
  readonly id?: string;
  readonly "aria-label"?: string;
  readonly "aria-describedby"?: string;
  readonly "aria-invalid"?: boolean;
}

export function Select({ choices, value, onChange, ...attributes }: ChooserProps<string>): VNode {
  return (
    <span class="adorned">
      <select class="input" value={value} onChange={(event) => onChange(event.currentTarget.value)} {...attributes}>
        {choices.map((choice) => (
          <option key={choice.value} value={choice.value}>
            {choice.label}
          </option>
        ))}
      </select>
      <Icon name="down" />
    </span>
  );
}

/** A few choices, all in view. */
export function Segments<Value extends string>({
  choices,
  value,
  onChange,
  ...attributes
}: ChooserProps<Value>): VNode {
  return (
    <div class="segments" role="group" {...attributes}>
      {choices.map(({ value: each, label, icon }) => (
        <button
          type="button"
          aria-pressed={each === value}
          aria-label={icon && label}
          title={icon && label}
          onClick={() => onChange(each)}
        >
          {icon ? <Icon name={icon} /> : label}
        </button>
      ))}
    </div>
  );
}
