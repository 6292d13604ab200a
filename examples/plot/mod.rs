//! The line charts that the examples draw, as SVG files.

use std::error::Error;
use std::ops::Range;

use plotters::prelude::*;
use tracewright::Tensor;

const COLOURS: [RGBColor; 3] =
    [RGBColor(110, 110, 110), RGBColor(213, 94, 0), RGBColor(0, 114, 178)];

/// Draws each `(label, xs, ys)` as a line.
pub fn save(
    path: &str,
    title: &str,
    lines: &[(&str, &Tensor, &Tensor)],
) -> Result<(), Box<dyn Error>> {
    let canvas = SVGBackend::new(path, (1200, 420)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let xs = span(lines.iter().map(|line| line.1), 0.0);
    let ys = span(lines.iter().map(|line| line.2), 0.05);
    let mut chart = ChartBuilder::on(&canvas)
        .caption(title, ("sans-serif", 24))
        .margin(16)
        .x_label_area_size(24)
        .y_label_area_size(48)
        .build_cartesian_2d(xs, ys)?;
    let font = ("sans-serif", 16);
    let tick = |x: &f64| ((x * 1e6).round() / 1e6 + 0.0).to_string();
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT)
        .label_style(font)
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .draw()?;

    for (&(label, xs, ys), colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(xs.to_vec().into_iter().zip(ys.to_vec()), style))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperMiddle)
        .background_style(WHITE)
        .label_font(font)
        .draw()?;
    canvas.present()?;
    println!("wrote {path}");
    Ok(())
}

/// The range of all the values, widened at each end by `margin` of its length.
fn span<'a>(tensors: impl Iterator<Item = &'a Tensor>, margin: f64) -> Range<f64> {
    let values = Tensor::from(tensors.flat_map(Tensor::to_vec::<f64>).collect::<Vec<_>>());
    let (low, high) = (values.min().item::<f64>(), values.max().item::<f64>());
    low - margin * (high - low)..high + margin * (high - low)
}
