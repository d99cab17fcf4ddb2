import { Moon, Sun } from "lucide-react";
import { Link, useLocation } from "wouter";
import type { Session } from "../api/schema";
import { toggleTheme, useTheme } from "../theme";
import { Badge } from "../ui/Badge";

const PAGES = { "/": "Overview", "/jobs": "Jobs", "/users": "Users", "/nodes": "Nodes", "/plan": "Plan" };

export function Header({ session, isLive }: { session?: Session; isLive: boolean }) {
  const [location] = useLocation();
  const section = `/${location.split("/")[1]}`;
  const isDark = useTheme() === "dark";
  return (
    <header className="top">
      <div className="brand">
        <strong>Qorum</strong>
        <span className="muted clip">{session?.cluster}</span>
      </div>
      <nav aria-label="Pages">
        {Object.entries(PAGES).map(([path, name]) => (
          <Link key={path} href={path} aria-current={path === section ? "page" : undefined}>
            {name}
          </Link>
        ))}
      </nav>
      <div className="who">
        <Badge tone={isLive ? "good" : "bad"}>{isLive ? "Live" : "Offline"}</Badge>
        <span className="clip">{session?.user}</span>
        <button className="icon" aria-label={`Switch to ${isDark ? "light" : "dark"} theme`} onClick={toggleTheme}>
          {isDark ? <Sun /> : <Moon />}
        </button>
      </div>
    </header>
  );
}
