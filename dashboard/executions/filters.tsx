import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Overview } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { asStored } from "../browser/credentials.ts";
import { filterBy, go, href, replace } from "../browser/route.ts";
import { Button } from "../ui/button.tsx";
import { Segments, Select } from "../ui/controls.tsx";
import { Icon } from "../ui/icon.tsx";
import { FILTER_NAMES, STATUS_FILTERS } from "./search.ts";
import "./filters.css";

interface FiltersProps {
  readonly query: URLSearchParams;
}

export function Filters({ query }: FiltersProps): VNode {
  const job = query.get("job") ?? "";
  const known = useLive<Overview>("overview", 4 * PACE.slow).data?.jobs.map(({ name }) => name) ?? [];
  const jobs = [...new Set(["", ...known, job])].map((value) => ({ value, label: value || "All jobs" }));
  return (
    <div class="filters" role="search">
      <SearchField query={query} />
      <Select aria-label="Job" choices={jobs} value={job} onChange={(value) => filterBy({ job: value })} />
      <DayField name="from" label="From" query={query} />
      <DayField name="to" label="To" query={query} />
      <div class="row filters-chosen">
        <Segments
          aria-label="Status"
          choices={STATUS_FILTERS}
          value={query.get("status") ?? ""}
          onChange={(status) => filterBy({ status })}
        />
        {["parameter", "instance"].flatMap((name) =>
          query.getAll(name).map((value, _, all) => (
            <Button
              key={value}
              icon="close"
              label={`Remove the filter ${name} ${value}`}
              onClick={() => filterBy({ [name]: all.filter((each) => each !== value) })}
            >
              <span class="truncate">{name === "instance" ? `instance ${value}` : value}</span>
            </Button>
          )),
        )}
        {FILTER_NAMES.some((name) => query.has(name)) && (
          <Button kind="quiet" onClick={() => go(href(["executions"]))}>
            Clear
          </Button>
        )}
      </div>
    </div>
  );
}

/** Takes `name=value` as a filter, or the number of an execution to open. */
function SearchField({ query }: FiltersProps): VNode {
  const [text, setText] = useState("");
  const [isUnclear, setUnclear] = useState(false);
  const submit = (event: Event): void => {
    event.preventDefault();
    const id = /^\s*#?(\d+)\s*$/.exec(text)?.[1];
    const [, name, value = ""] = /^\s*([^=]*[^=\s])\s*=\s*(.*?)\s*$/.exec(text) ?? [];
    if (id !== undefined) return go(href(["executions", id]));
    if (name === undefined) return setUnclear(text.trim() !== "");
    const others = query.getAll("parameter").filter((pair) => !pair.startsWith(`${name}=`));
    filterBy({ parameter: [...others, asStored(name, value)] });
    setText("");
  };
  return (
    <form onSubmit={submit} data-tone="bad">
      <span class="adorned">
        <Icon name="search" />
        <input
          class="input"
          type="search"
          aria-label="Search by parameter or number"
          aria-invalid={isUnclear}
          placeholder="parameter=value, or an execution’s number"
          autoComplete="off"
          spellcheck={false}
          value={text}
          onInput={(event) => {
            setText(event.currentTarget.value);
            setUnclear(false);
          }}
        />
      </span>
      {isUnclear && (
        <p class="toned" role="alert">
          Name the parameter too, as in file={text.trim()}
        </p>
      )}
    </form>
  );
}

function DayField({ name, label, query }: FiltersProps & { readonly name: string; readonly label: string }): VNode {
  // A day that is typed changes with each digit, and is still one step in the history.
  const isChanging = useRef(false);
  const change = (day: string): void => {
    filterBy({ [name]: day }, isChanging.current ? replace : go);
    isChanging.current = true;
  };
  return (
    <label class="input day-field">
      <span class="faint">{label}</span>
      <input
        type="date"
        max="9999-12-31"
        value={query.get(name) ?? ""}
        onChange={(event) => change(event.currentTarget.value)}
        onBlur={() => (isChanging.current = false)}
      />
    </label>
  );
}
