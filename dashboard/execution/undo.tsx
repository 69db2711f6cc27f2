import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { asRequestError, post, readSlowly, type RequestError } from "../api/client.ts";
import type { ExecutionSummary, Launched, UndoPreview } from "../api/types.ts";
import { useTask } from "../api/use-task.ts";
import { openStarted } from "../executions/open-started.ts";
import { count, counted } from "../format/numbers.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Loading, Notice } from "../ui/notice.tsx";
import { Table, type Column } from "../ui/table.tsx";
import { Moment } from "../ui/time.tsx";
import { showError } from "../ui/toast.tsx";
import "./undo.css";

interface Props {
  readonly execution: ExecutionSummary;
}

/** An undo is offered only on the execution's own page, and always shows first what it would do. */
export function UndoActions({ execution }: Props): VNode {
  const { id, job, actions } = execution;
  const [isAsking, setAsking] = useState(false);
  const [isBusy, redo] = useTask(() => openStarted(job, () => post<Launched>(`executions/${id}/redo`)), showError);
  return (
    <>
      {actions.includes("undo") && (
        <Button label={`Undo ${job} #${id}`} onClick={() => setAsking(true)}>
          Undo
        </Button>
      )}
      {actions.includes("redo") && (
        <Button kind="primary" icon="restart" label={`Redo ${job} #${id}`} busy={isBusy} onClick={redo}>
          Redo
        </Button>
      )}
      {isAsking && <UndoDialog execution={execution} close={() => setAsking(false)} />}
    </>
  );
}

/** It has conflicts skipped only once it has shown some. */
function UndoDialog({ execution: { id, job }, close }: Props & { readonly close: () => void }): VNode {
  const [{ preview, error }, setAnswer] = useState<{ preview?: UndoPreview; error?: RequestError }>({});
  // A preview reads every row that the run has written, so it is asked for once.
  useEffect(() => {
    const ended = new AbortController();
    readSlowly<UndoPreview>(`executions/${id}/undo`, ended.signal).then(
      (answer) => setAnswer({ preview: answer }),
      (thrown: unknown) => setAnswer({ error: asRequestError(thrown) }),
    );
    return () => ended.abort();
  }, [id]);

  const skips = (preview?.conflictCount ?? 0) > 0;
  const path = `executions/${id}/undo${skips ? "?skipConflicts=true" : ""}`;
  const [isBusy, undo] = useTask(() => openStarted(job, () => post<Launched>(path).finally(close)), showError);
  const buttons = (
    <>
      <Button onClick={close}>Keep it</Button>
      {preview && (
        <Button kind="danger" busy={isBusy} onClick={undo}>
          {skips ? "Undo all but the conflicts" : "Undo the run"}
        </Button>
      )}
    </>
  );
  return (
    <Dialog title={`Undo ${job} #${id}?`} buttons={buttons} onClose={close}>
      {preview ? (
        <Preview preview={preview} />
      ) : error ? (
        <Notice tone="bad" urgent>
          {error.message}
        </Notice>
      ) : (
        <Loading />
      )}
    </Dialog>
  );
}

const TABLE_COLUMNS: readonly Column<UndoPreview["tables"][number]>[] = [
  { title: "Table", phone: "heading", cell: ({ table }) => table },
  { title: "Delete", kind: "number", cell: ({ deletes }) => count(deletes) },
  { title: "Restore", kind: "number", cell: ({ restores }) => count(restores) },
  { title: "Insert", kind: "number", cell: ({ inserts }) => count(inserts) },
];

const FILE_ACTIONS = { withdraw: "Withdraw", restore: "Restore the earlier", return: "Return" };

function Preview({ preview }: { readonly preview: UndoPreview }): VNode {
  const { expires, tables, files, functions, stays, conflicts, conflictCount } = preview;
  return (
    <div class="undo-preview stack">
      <p>
        {expires === null ? (
          "It is partly undone. This is what is left."
        ) : (
          <>
            This takes back the work of all attempts, and the job can then run again with these parameters. The record
            expires <Moment time={expires} />.
          </>
        )}
      </p>
      {conflictCount > 0 && (
        <>
          <Notice tone="warn">
            {counted(conflictCount, "conflict")}. What has been changed since the run is never overwritten, and stays as
            it is.
          </Notice>
          <ul aria-label="Conflicts" tabIndex={0}>
            {conflicts.map(({ place, key, reason }) => (
              <li>
                <code>{key === null ? place : `${place}: ${key}`}</code> {reason}.
              </li>
            ))}
            {conflictCount > conflicts.length && <li>And {count(conflictCount - conflicts.length)} more.</li>}
          </ul>
        </>
      )}
      {tables.length > 0 && <Table label="Rows" columns={TABLE_COLUMNS} rows={tables} keyOf={({ table }) => table} />}
      {files.length + functions.length > 0 && (
        <ul aria-label="Files and functions" tabIndex={0}>
          {files.map(({ path, action }) => (
            <li>
              {FILE_ACTIONS[action]} <code>{path}</code>
            </li>
          ))}
          {functions.map((step) => (
            <li>
              Call the undo function of step <strong>{step}</strong>
            </li>
          ))}
        </ul>
      )}
      {stays.map((line) => (
        <p key={line}>
          <strong>This cannot come back:</strong> {line}
        </p>
      ))}
    </div>
  );
}
