import type { DataZoomComponentOption, EChartsOption } from "echarts";
import type { EChartsType } from "echarts/core";
import { ImageDown, RotateCcw, ZoomIn, ZoomOut } from "lucide-react";
import { useEffect, useRef } from "react";
import { useTheme } from "../theme";
import { Panel } from "../ui/layout";
import { init } from "./echarts";
import { frame, readPalette, type Palette } from "./look";

interface Props {
  title: string;
  note?: string;
  height?: number;
  option: (palette: Palette) => EChartsOption;
}

/** Scales the span in view about its middle. */
function zoom(chart: EChartsType, factor: number) {
  const [{ start = 0, end = 100 }] = chart.getOption().dataZoom as [DataZoomComponentOption];
  const span = Math.min(100, (end - start) * factor);
  const from = Math.max(0, Math.min((start + end - span) / 2, 100 - span));
  chart.dispatchAction({ type: "dataZoom", start: from, end: from + span });
}

function save(chart: EChartsType, title: string) {
  const link = document.createElement("a");
  link.href = chart.getDataURL({ type: "png", pixelRatio: 2, excludeComponents: ["dataZoom"] });
  link.download = `${title.toLowerCase().replaceAll(" ", "-")}.png`;
  link.click();
}

const TOOLS = [
  { name: "Zoom in", Icon: ZoomIn, act: (chart: EChartsType) => zoom(chart, 0.5) },
  { name: "Zoom out", Icon: ZoomOut, act: (chart: EChartsType) => zoom(chart, 2) },
  { name: "Reset zoom", Icon: RotateCcw, act: (chart: EChartsType) => zoom(chart, Infinity) },
  { name: "Export PNG", Icon: ImageDown, act: save },
];

export function Chart({ title, note, height = 230, option }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const chart = useRef<EChartsType>(null);
  const theme = useTheme();

  useEffect(() => {
    const made = init(box.current);
    chart.current = made;
    made.setOption(frame(readPalette()));
    const observer = new ResizeObserver(() => made.resize());
    observer.observe(box.current!);
    return () => {
      observer.disconnect();
      made.dispose();
    };
  }, [theme]);

  // Merging into the frame keeps the user's zoom as data arrives.
  useEffect(() => {
    chart.current?.setOption(option(readPalette()), { replaceMerge: "series" });
  }, [option, theme]);

  const tools = TOOLS.map(({ name, Icon, act }) => (
    <button key={name} className="icon" title={name} aria-label={name} onClick={() => act(chart.current!, title)}>
      <Icon />
    </button>
  ));
  return (
    <Panel title={title} note={note} actions={<span className="tools">{tools}</span>}>
      <div
        ref={box}
        className="chart"
        role="img"
        aria-label={`Plot: ${title}`}
        style={{ height }}
        // The wheel scrolls the page. With Ctrl, or as a pinch, it zooms.
        onWheelCapture={(event) => event.ctrlKey || event.stopPropagation()}
      />
    </Panel>
  );
}
