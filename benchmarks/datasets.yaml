# The public data sets that the benchmarks know, by the name of their folder. Those that the folder lacks are skipped.
# Each has a pipeline file's `source`, `label` and `features`, and may name a `test` file with settings of its own.
# `group` is `tuning` for a set on which defaults may be chosen, and `held out` for one that only measures them.
# Both groups have 10,000 to 60,000 rows a set. `features.exclude` holds for the peers too.

# Tuning

# Whether a person in the 1994 US census earns over $50,000. Barry Becker and Ronny Kohavi, UCI.
adult:
  group: tuning
  source:
    uri: adult.data
    columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
              capital_gain, capital_loss, hours_per_week, native_country, income]
    null_values: ["?"]
    derive: {rich: "income like '>50K%'"}
  test: {uri: adult.test}
  label: rich
  features: {exclude: [income]}

# Whether an employee is granted a resource. All nine columns are codes, with up to 7,518 values.
# Amazon, for Kaggle's Employee Access Challenge.
amazon_access:
  group: tuning
  source:
    uri: train.csv
    types: {RESOURCE: string, MGR_ID: string, ROLE_ROLLUP_1: string, ROLE_ROLLUP_2: string, ROLE_DEPTNAME: string,
            ROLE_TITLE: string, ROLE_FAMILY_DESC: string, ROLE_FAMILY: string, ROLE_CODE: string}
  label: ACTION

# Bicycles rented in an hour in Washington, D.C. Hadi Fanaee-T and João Gama, UCI.
# `casual` and `registered` add up to the label, and `instant` numbers the rows. The date is used through its parts.
bike_sharing:
  group: tuning
  source: {uri: hour.csv}
  label: cnt
  features: {exclude: [instant, dteday, casual, registered]}

# A district's median house value in the 1990 census. Pace and Barry, changed by Aurélien Géron.
california_housing:
  group: tuning
  source: {uri: housing.csv}
  label: median_house_value

# Which of 26 capital letters an image shows, from 16 of its statistics. David Slate, UCI.
letter:
  group: tuning
  source:
    uri: letter-recognition.data
    columns: [letter, x_box, y_box, width, height, on_pixels, x_bar, y_bar, x2_bar, y2_bar, xy_bar, x2y_bar, xy2_bar,
              x_edge, x_edge_y, y_edge, y_edge_x]
  label: letter

# Whether a simulated air shower comes from a gamma ray or a hadron. R. K. Bock and the MAGIC project, UCI.
magic_telescope:
  group: tuning
  source:
    uri: magic04.data
    columns: [length, width, size, conc, conc1, asym, m3_long, m3_trans, alpha, dist, particle]
  label: particle

# Held out

# Whether a bank's client takes a term deposit. Sérgio Moro, Raul Laureano and Paulo Cortez, UCI.
# The call's `duration` is known only once its outcome is.
bank_full:
  group: held out
  source: {uri: bank-full.csv}
  label: y
  features: {exclude: [duration]}

# Whether a taxi's tip is over a fifth of its fare. The City of Chicago, sampled by TFX.
chicago_taxi:
  group: held out
  source:
    uri: data.csv
    derive: {big_tip: tips > 0.2 * fare}
  label: big_tip
  features: {exclude: [tips]}

# Whether a card holder in Taiwan defaults in the next month. I-Cheng Yeh and Che-hui Lien, UCI.
credit_default:
  group: held out
  source: {uri: UCI_Credit_Card.csv}
  label: default.payment.next.month
  features: {exclude: [ID]}

# A diamond's price. Hadley Wickham, in the R package ggplot2.
diamonds:
  group: held out
  source: {uri: diamonds.csv}
  label: price

# A student's rating of a lecture, from 1 to 5, with codes for 2,958 students and 1,031 lecturers. ETH Zurich, in the R
# package lme4. Only the lectures that a department holds for its own students are used: 41,638 of 73,421 rows.
insteval:
  group: held out
  source:
    uri: InstEval.csv
    types: {s: string, d: string, studage: string, lectage: string, dept: string}
    where: service = 0
  label: {column: y, task: regression}
  features: {exclude: [service]}

# A house's sale price in 2014 or 2015. King County, Washington, by way of Kaggle.
king_county:
  group: held out
  source:
    uri: kc_house_data.csv
    types: {date: string, zipcode: string}
    derive: {month_sold: "cast(date[1:6] as integer)"}
  label: price
  features: {exclude: [id, date]}

# Small sets, which are in neither group

# A tenth of bank_full, with `duration`.
bank_marketing:
  source: {uri: bank.csv}
  label: y

# A penguin's species. Kristen Gorman and Palmer Station LTER.
penguins:
  source: {uri: penguins.csv}
  label: species

# Whether a telephone company's customer leaves. IBM.
telco_churn:
  source: {uri: Telco-Customer-Churn.csv}
  label: Churn
  features: {exclude: [customerID]}
