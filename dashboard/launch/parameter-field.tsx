import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../ui/button.tsx";
import { Select } from "../ui/controls.tsx";
import { Field, type ControlAttributes } from "../ui/field.tsx";
import { textOf, type Entry, type FormField } from "./fields.ts";

interface ParameterFieldProps {
  readonly field: FormField;
  readonly texts: readonly string[];
  readonly error: string | undefined;
  readonly onChange: (texts: readonly string[]) => void;
}

/** A time names its zone, so that it means the same instance from any browser. */
const FORMATS: Partial<Record<Entry["kind"], string>> = {
  time: "YYYY-MM-DDThh:mm:ssZ",
  date: "YYYY-MM-DD or YYYY-MM-DDThh:mmZ",
};

export function ParameterField(props: ParameterFieldProps): VNode {
  const { field, texts, error, onChange } = props;
  const { name, description, entry, isList, isRequired, isIdentifying, fallback } = field;
  // A list or a day has no room for its default inside the control.
  const tellsDefault = fallback !== undefined && (isList || entry.kind === "day");
  return (
    <Field
      label={name}
      remark={(isRequired ? "required" : "optional") + (isIdentifying ? "" : " · not identifying")}
      help={[
        description,
        FORMATS[entry.kind] && `Format: ${FORMATS[entry.kind]}`,
        tellsDefault && `Default: ${textOf(fallback)}`,
      ]
        .filter(Boolean)
        .join(" · ")}
      error={error}
    >
      {(attributes) =>
        isList ? (
          <ListInput {...props} attributes={attributes} />
        ) : (
          <ValueInput
            field={field}
            text={texts[0] ?? ""}
            onChange={(text) => onChange([text])}
            attributes={attributes}
          />
        )
      }
    </Field>
  );
}

function ListInput({
  field,
  texts,
  onChange,
  attributes,
}: ParameterFieldProps & { readonly attributes: ControlAttributes }): VNode {
  const idOf = (index: number): string => (index === 0 ? attributes.id : `${attributes.id}-${index}`);
  const toFocus = useRef<number | null>(null);
  useLayoutEffect(() => {
    if (toFocus.current !== null) document.getElementById(idOf(toFocus.current))?.focus();
    toFocus.current = null;
  });
  const change = (changed: readonly string[], focused: number): void => {
    onChange(changed);
    toFocus.current = focused;
  };
  return (
    <div class="stack list-input">
      {texts.map((text, index) => (
        <div>
          <ValueInput
            field={field}
            text={text}
            onChange={(changed) => onChange(texts.with(index, changed))}
            attributes={{ ...attributes, id: idOf(index) }}
          />
          {texts.length > 1 && (
            <Button
              kind="quiet"
              icon="close"
              label={`Remove item ${index + 1} of ${field.name}`}
              onClick={() => change(texts.toSpliced(index, 1), Math.max(0, index - 1))}
            />
          )}
          {index === texts.length - 1 && (
            <Button
              icon="plus"
              label={`Add an item to ${field.name}`}
              onClick={() => change([...texts, ""], texts.length)}
            />
          )}
        </div>
      ))}
    </div>
  );
}

interface ValueInputProps {
  readonly field: FormField;
  readonly text: string;
  readonly onChange: (text: string) => void;
  readonly attributes: ControlAttributes;
}

function ValueInput({
  field: { name, entry, fallback, isList, isRequired },
  text,
  onChange,
  attributes,
}: ValueInputProps): VNode {
  const hint = fallback === undefined || isList ? undefined : textOf(fallback);
  const common = {
    ...attributes,
    value: text,
    spellcheck: false,
    autocapitalize: "off" as const,
    autoComplete: "off",
    onInput: ({ currentTarget }: { readonly currentTarget: { readonly value: string } }) =>
      onChange(currentTarget.value),
  };
  switch (entry.kind) {
    case "choice": {
      const blank = hint === undefined ? (isRequired || isList ? "Choose…" : "Not set") : `Default (${hint})`;
      const choices = entry.options.map(textOf).map((value) => ({ value, label: value }));
      return (
        <Select choices={[{ value: "", label: blank }, ...choices]} value={text} onChange={onChange} {...attributes} />
      );
    }
    case "json":
      return <textarea class="input mono" rows={3} placeholder={hint ?? "JSON"} {...common} />;
    case "day":
      return <input class="input" type="date" name={name} max="9999-12-31" {...common} />;
    case "hidden":
      return <input class="input" type="password" {...common} autoComplete="new-password" />;
    default:
      return <input class="input" placeholder={hint} {...common} />;
  }
}
