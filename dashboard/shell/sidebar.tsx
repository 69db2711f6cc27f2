import type { VNode } from "preact";
import { signOut, token } from "../api/access.ts";
import { outage } from "../api/outage.ts";
import type { Info } from "../api/types.ts";
import { href, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { theme, THEMES } from "../browser/theme.ts";
import { Button } from "../ui/button.tsx";
import { Segments } from "../ui/controls.tsx";
import { Icon } from "../ui/icon.tsx";
import { Badge } from "../ui/status.tsx";
import { SECTIONS } from "./sections.ts";
import { Shortcuts } from "./shortcuts.tsx";
import "./sidebar.css";

const THEME_CHOICES = THEMES.map((value) => ({ value, label: `Use the ${value} theme`, icon: value }));

export function Sidebar({ info, onSkip }: { readonly info: Info | undefined; readonly onSkip: () => void }): VNode {
  const [current = ""] = useStore(route).path;
  const isDown = useStore(outage) !== null;
  const hasToken = useStore(token) !== null;
  return (
    <header class="sidebar">
      <button type="button" class="skip button button-primary" onClick={onSkip}>
        Skip to the content
      </button>
      <a class="brand" href={href([])}>
        <img src="icon.svg" alt="" width="22" height="22" />
        Batchwright
      </a>
      <nav aria-label="Sections">
        {SECTIONS.map(({ path, label, icon }) => (
          <a href={href([path])} aria-current={path === current ? "page" : undefined}>
            <Icon name={icon} />
            {label}
          </a>
        ))}
      </nav>
      {info?.readOnly && <Badge icon="eye">Read-only</Badge>}
      <div class="connection" data-tone={isDown ? "warn" : info ? "good" : "neutral"}>
        <div>
          <i />
          {isDown ? "Reconnecting" : info ? "Live" : "Connecting"}
          <span class="faint">{info && `v${info.version}`}</span>
        </div>
        <div class="faint truncate" title={info?.repository}>
          {info && shortName(info.repository)}
        </div>
      </div>
      <div class="sidebar-tools">
        <Segments aria-label="Theme" choices={THEME_CHOICES} value={useStore(theme)} onChange={theme.set} />
        {hasToken && <Button kind="quiet" icon="key" label="Forget the token" onClick={signOut} />}
        <Shortcuts />
      </div>
    </header>
  );
}

/** The file's name, or the server and database, which is the end of the URL that tells repositories apart. */
function shortName(repository: string): string {
  return repository.includes("://") ? repository.replace(/^.*(:\/\/|@)|\?.*/g, "") : repository.replace(/^.*[\\/]/, "");
}
