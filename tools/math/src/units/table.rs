//! The units, by their exact definitions. Sizes are relative within one quantity.
//! A spelling that two units share is settled by the other unit's quantity, or refused.

/// Name, size, symbols and synonyms.
pub type Row = (&'static str, &'static str, &'static str, &'static str);

pub const TEMPERATURE: &str = "temperature";

/// Where a scale has its zero, in its own degrees.
pub fn degrees_above_absolute_zero(name: &str) -> &'static str {
    match name {
        "degree Celsius" => "273.15",
        "degree Fahrenheit" => "459.67",
        _ => "0",
    }
}

pub const QUANTITIES: &[(&str, &[Row])] = &[
    ("length", LENGTH),
    ("area", AREA),
    ("volume", VOLUME),
    ("mass", MASS),
    (TEMPERATURE, TEMPERATURES),
    ("time", TIME),
    ("speed", SPEED),
    ("data", DATA),
    ("data rate", DATA_RATE),
    ("pressure", PRESSURE),
    ("energy", ENERGY),
    ("power", POWER),
    ("force", FORCE),
    ("frequency", FREQUENCY),
    ("angle", ANGLE),
];

const LENGTH: &[Row] = &[
    ("nanometre", "1e-9", "nm", ""),
    ("micrometre", "1e-6", "µm um", "micron"),
    ("millimetre", "0.001", "mm", ""),
    ("centimetre", "0.01", "cm", ""),
    ("decimetre", "0.1", "dm", ""),
    ("metre", "1", "m", ""),
    ("kilometre", "1000", "km", "kms"),
    ("megametre", "1e6", "Mm", ""),
    ("inch", "0.0254", "in \"", ""),
    ("foot", "0.3048", "ft '", ""),
    ("yard", "0.9144", "yd", "yds"),
    ("mile", "1609.344", "mi", ""),
    ("nautical mile", "1852", "nmi NM", ""),
    ("astronomical unit", "149597870700", "au", ""),
    ("light year", "9460730472580800", "ly", ""),
];

const AREA: &[Row] = &[
    ("square millimetre", "1e-6", "mm2", "sq mm"),
    ("square centimetre", "1e-4", "cm2", "sq cm"),
    ("square metre", "1", "m2 sqm", "sq m"),
    ("hectare", "1e4", "ha", ""),
    ("square kilometre", "1e6", "km2", "sq km"),
    ("square inch", "0.00064516", "in2", "sq in"),
    ("square foot", "0.09290304", "ft2 sqft", "sq ft"),
    ("square yard", "0.83612736", "yd2", "sq yd"),
    ("acre", "4046.8564224", "ac", ""),
    ("square mile", "2589988.110336", "mi2", "sq mi"),
];

const VOLUME: &[Row] = &[
    ("microlitre", "1e-6", "µL uL", ""),
    ("millilitre", "0.001", "mL ml ML cm3 cc", "cubic centimetre"),
    ("centilitre", "0.01", "cL", ""),
    ("decilitre", "0.1", "dL", ""),
    ("litre", "1", "L", ""),
    ("cubic metre", "1000", "m3", "cu m"),
    ("megalitre", "1e6", "ML", ""),
    ("cubic inch", "0.016387064", "in3", "cu in"),
    ("cubic foot", "28.316846592", "ft3", "cu ft"),
    ("cubic yard", "764.554857984", "yd3", "cu yd"),
    ("US teaspoon", "3.785411784/768", "tsp", "teaspoon, tsps"),
    ("US tablespoon", "3.785411784/256", "tbsp", "tablespoon, tbsps"),
    ("US fluid ounce", "3.785411784/128", "floz oz", "fluid ounce, ounce, US fl oz"),
    ("US cup", "3.785411784/16", "", "cup, cups, US cups"),
    ("US pint", "3.785411784/8", "pt", "pint"),
    ("US quart", "3.785411784/4", "qt", "quart"),
    ("US gallon", "3.785411784", "gal", "gallon, US gal"),
    ("imperial fluid ounce", "4.54609/160", "", "imp fl oz"),
    ("imperial pint", "4.54609/8", "", "imp pt"),
    ("imperial quart", "4.54609/4", "", "imp qt"),
    ("imperial gallon", "4.54609", "", "imp gal"),
    ("oil barrel", "158.987294928", "bbl", "barrel"),
];

const MASS: &[Row] = &[
    ("microgram", "1e-6", "µg ug mcg", ""),
    ("milligram", "0.001", "mg", ""),
    ("carat", "0.2", "ct", ""),
    ("gram", "1", "g", "gramme"),
    ("kilogram", "1000", "kg", "kilo, kgs"),
    ("tonne", "1e6", "t Mg", "metric ton, ton"),
    ("grain", "0.06479891", "", ""),
    ("ounce", "28.349523125", "oz", ""),
    ("troy ounce", "31.1034768", "ozt", "troy oz"),
    ("pound", "453.59237", "lb lbs", ""),
    ("stone", "6350.29318", "st", ""),
    ("short ton", "907184.74", "", "US ton, ton"),
    ("long ton", "1016046.9088", "", "imperial ton, ton"),
];

const TEMPERATURES: &[Row] = &[
    ("kelvin", "1", "K", "degree kelvin, °K"),
    ("degree Celsius", "1", "°C C ℃", "celsius, centigrade, degC"),
    ("degree Fahrenheit", "5/9", "°F F ℉", "fahrenheit, degF"),
    ("degree Rankine", "5/9", "°R R", "rankine, degR"),
];

const TIME: &[Row] = &[
    ("nanosecond", "1e-9", "ns", ""),
    ("microsecond", "1e-6", "µs us", ""),
    ("millisecond", "0.001", "ms", "msec"),
    ("second", "1", "s", "sec"),
    ("minute", "60", "min", ""),
    ("hour", "3600", "h", "hr, hrs"),
    ("day", "86400", "d", ""),
    ("week", "604800", "wk", "wks"),
    ("month (a twelfth of 365.25 days)", "2629800", "mo", ""),
    ("year (365.25 days)", "31557600", "yr", "yrs"),
];

const SPEED: &[Row] = &[
    ("metre per second", "1", "m/s mps", ""),
    ("kilometre per second", "1000", "km/s", ""),
    ("kilometre per hour", "1000/3600", "km/h kph kmh", "km/hr, kmph"),
    ("foot per second", "0.3048", "ft/s fps", ""),
    ("mile per hour", "0.44704", "mph mi/h", "mi/hr"),
    ("knot", "1852/3600", "kn kt kts", ""),
];

const DATA: &[Row] = &[
    ("bit", "1/8", "b", ""),
    ("kilobit", "1e3/8", "kbit kb Kb", ""),
    ("megabit", "1e6/8", "Mbit Mb", ""),
    ("gigabit", "1e9/8", "Gbit Gb", ""),
    ("terabit", "1e12/8", "Tbit Tb", ""),
    ("byte", "1", "B", "octet"),
    ("kilobyte (1000 bytes)", "1e3", "kB KB kb", ""),
    ("megabyte (1000^2 bytes)", "1e6", "MB", ""),
    ("gigabyte (1000^3 bytes)", "1e9", "GB", ""),
    ("terabyte (1000^4 bytes)", "1e12", "TB", ""),
    ("petabyte (1000^5 bytes)", "1e15", "PB", ""),
    ("kibibyte", "1024", "KiB", ""),
    ("mebibyte", "1048576", "MiB", ""),
    ("gibibyte", "1073741824", "GiB", ""),
    ("tebibyte", "1099511627776", "TiB", ""),
    ("pebibyte", "1125899906842624", "PiB", ""),
];

const DATA_RATE: &[Row] = &[
    ("bit per second", "1", "bps bit/s b/s", ""),
    ("kilobit per second", "1e3", "kbps Kbps kbit/s kb/s", ""),
    ("megabit per second", "1e6", "Mbps mbps Mbit/s Mb/s", ""),
    ("gigabit per second", "1e9", "Gbps gbps Gbit/s Gb/s", ""),
    ("byte per second", "8", "B/s Bps", ""),
    ("kilobyte per second", "8e3", "kB/s KB/s kBps KBps", ""),
    ("megabyte per second", "8e6", "MB/s MBps", ""),
    ("gigabyte per second", "8e9", "GB/s GBps", ""),
    ("mebibyte per second", "8388608", "MiB/s", ""),
];

const PRESSURE: &[Row] = &[
    ("millipascal", "0.001", "mPa", ""),
    ("pascal", "1", "Pa", ""),
    ("hectopascal", "100", "hPa mbar", "millibar"),
    ("kilopascal", "1000", "kPa", ""),
    ("megapascal", "1e6", "MPa", ""),
    ("bar", "1e5", "", ""),
    ("atmosphere", "101325", "atm", ""),
    ("torr", "101325/760", "", ""),
    ("millimetre of mercury", "133.322387415", "mmHg", ""),
    ("inch of mercury", "3386.388640341", "inHg", ""),
    ("pound per square inch", "4.4482216152605/0.00064516", "psi", ""),
];

const ENERGY: &[Row] = &[
    ("electronvolt", "1.602176634e-19", "eV", ""),
    ("millijoule", "0.001", "mJ", ""),
    ("joule", "1", "J", ""),
    ("kilojoule", "1000", "kJ", ""),
    ("megajoule", "1e6", "MJ", ""),
    ("calorie (4.184 J)", "4.184", "cal calorie calories", ""),
    ("kilocalorie", "4184", "kcal Cal Calorie Calories", "food calorie"),
    ("milliwatt hour", "3.6", "mWh", ""),
    ("watt hour", "3600", "Wh", ""),
    ("kilowatt hour", "3.6e6", "kWh", ""),
    ("megawatt hour", "3.6e9", "MWh", ""),
    ("British thermal unit", "1055.05585262", "BTU", ""),
    ("foot pound", "1.3558179483314004", "ftlb ftlbf", ""),
];

const POWER: &[Row] = &[
    ("milliwatt", "0.001", "mW", ""),
    ("watt", "1", "W", ""),
    ("kilowatt", "1000", "kW", ""),
    ("megawatt", "1e6", "MW", ""),
    ("gigawatt", "1e9", "GW", ""),
    ("mechanical horsepower", "745.69987158227022", "hp", "horsepower"),
    ("metric horsepower", "735.49875", "PS", ""),
    ("BTU per hour", "1055.05585262/3600", "BTU/h", "BTU/hr"),
];

const FORCE: &[Row] = &[
    ("newton", "1", "N", ""),
    ("kilonewton", "1000", "kN", ""),
    ("kilogram force", "9.80665", "kgf", ""),
    ("pound force", "4.4482216152605", "lbf", ""),
];

const FREQUENCY: &[Row] = &[
    ("revolution per minute", "1/60", "rpm", ""),
    ("millihertz", "0.001", "mHz", ""),
    ("hertz", "1", "Hz", ""),
    ("kilohertz", "1e3", "kHz", ""),
    ("megahertz", "1e6", "MHz mhz", ""),
    ("gigahertz", "1e9", "GHz", ""),
];

const ANGLE: &[Row] = &[
    ("arcsecond", "1/3600", "arcsec", ""),
    ("arcminute", "1/60", "arcmin", ""),
    ("gradian", "0.9", "gon grad", ""),
    ("degree", "1", "° deg", ""),
    ("radian", "180/3.14159265358979323846264338328", "rad", ""),
    ("turn", "360", "rev", "revolution"),
];
