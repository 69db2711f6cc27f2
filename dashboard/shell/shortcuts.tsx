import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { go, href } from "../browser/route.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { SECTIONS } from "./sections.ts";
import "./shortcuts.css";

const LISTED = [
  ...SECTIONS.map(({ key, label }) => ({ keys: ["g", key], does: `Go to ${label}` })),
  { keys: ["/"], does: "Move to the search field" },
  { keys: ["?"], does: "Show this list" },
];

/** Listens for the shortcuts, and is the button that lists them. None of them changes anything. */
export function Shortcuts(): VNode {
  const [isOpen, setOpen] = useState(false);
  useEffect(() => {
    let previous = "";
    const onKeyDown = (event: KeyboardEvent): void => {
      const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const section = previous === "g" && SECTIONS.find(({ key }) => key === event.key);
      previous = event.key;
      if (section) go(href([section.path]));
      else if (event.key === "?") setOpen(true);
      else if (event.key === "/") focusSearch();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);

  const close = (): void => setOpen(false);
  return (
    <>
      <span class="wide-only">
        <Button kind="quiet" icon="keyboard" label="Keyboard shortcuts" onClick={() => setOpen(true)} />
      </span>
      {isOpen && (
        <Dialog title="Keyboard shortcuts" onClose={close} buttons={<Button onClick={close}>Close</Button>}>
          <dl class="shortcuts">
            {LISTED.map(({ keys, does }) => (
              <div>
                <dt>{does}</dt>
                <dd>
                  {keys.map((key) => (
                    <kbd>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}

function focusSearch(): void {
  document.querySelector<HTMLElement>("input[type=search]")?.focus();
}
